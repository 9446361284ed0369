// The report's tables.
#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/wording.hpp"
#include "output/html/cells.hpp"
#include "output/html/encoding.hpp"
#include "output/html/parts.hpp"
#include "output/report_wording.hpp"

namespace stepwatch::output::html {
namespace {

using analysis::Report;
using analysis::ScopeNode;

/// Of each track. With the longest names that is 0.1 MB.
constexpr std::size_t max_scopes = 150;
/// Deeper scopes start folded.
constexpr int open_scope_levels = 2;

std::string phase_label(log::Phase phase) {
  return fmt::format(R"(<span class="phase {0}">{0}</span>)", name_of(phase));
}

std::string slowest_rank_cell(const Report& report, log::Phase phase) {
  if (report.ranks.size() < 2) return {};
  const analysis::RankReport& slowest = report.slowest_in(phase);
  return fmt::format(R"(<td class="wide">{}</td><td class="wide prose"><small>rank {}</small></td>)",
                     mean_text(slowest.time_in(phase).mean_ms), slowest.rank);
}

std::string phase_line(const Report& report, const analysis::Measured& measured, log::Phase phase) {
  if (!report.is_known(phase)) {
    return fmt::format(R"(<tr><th>{}</th><td class="prose" colspan="5">Unknown, and counted in other. {}</td></tr>)",
                       phase_label(phase), text(report.unknown.at(fmt::format("phases.{}", name_of(phase)))));
  }
  const analysis::PhaseTime& time = measured.phase(phase);
  if (time.seconds == 0) return {};
  const double largest = std::ranges::max(measured.phases, {}, &analysis::PhaseTime::share).share;
  return fmt::format(R"(<tr><th>{}</th><td class="fill">{}</td><td>{}</td><td>{}</td>{}</tr>)", phase_label(phase),
                     share_bar(time.share, largest, name_of(phase)), percent_text(time.share), mean_text(time.mean_ms),
                     slowest_rank_cell(report, phase));
}

void add_scope_totals(const std::vector<ScopeNode>& nodes, std::vector<double>& totals_ns) {
  for (const ScopeNode& node : nodes) {
    totals_ns.push_back(node.total_ns);
    add_scope_totals(node.children, totals_ns);
  }
}

/// One track's tree, with the longest scopes if not all fit.
class ScopeList {
 public:
  explicit ScopeList(const std::vector<ScopeNode>& roots) {
    std::vector<double> totals_ns;
    add_scope_totals(roots, totals_ns);
    std::ranges::sort(totals_ns, std::greater{});
    longest_ns_ = std::max(totals_ns.front(), 1.0);
    min_ns_ = totals_ns[std::min(totals_ns.size(), max_scopes) - 1];
    add(roots, 0);
    if (shown_ < totals_ns.size()) {
      out_ +=
          fmt::format(R"(<p class="aside">And {} shorter ones, in the JSON report.</p>)", totals_ns.size() - shown_);
    }
  }

  [[nodiscard]] const std::string& markup() const { return out_; }

 private:
  [[nodiscard]] std::string cells(const ScopeNode& node) const {
    const double seconds = node.seconds();
    const std::string on_gpu =
        node.device_count == 0 ? "" : " <small>" + duration_text(node.device_seconds()) + " on the GPU</small>";
    return fmt::format(R"(<span class="name"><bdi>{}</bdi>{}</span>{}<span>{}</span><span class="wide">{}</span>)"
                       R"(<span>{}</span><span class="wide">{}</span>)",
                       text(node.name), on_gpu, share_bar(node.total_ns, longest_ns_, "wide"), duration_text(seconds),
                       count_text(node.count, "call"), duration_text(mean_ms_of(node) / 1e3),
                       duration_text(to_seconds(node.max_ns)));
  }

  void add(const std::vector<ScopeNode>& nodes, int level) {
    for (const ScopeNode& node : nodes) {
      if (node.total_ns < min_ns_ || shown_ == max_scopes) continue;
      ++shown_;
      if (node.children.empty()) {
        out_ += fmt::format("<div class=\"scope\">{}</div>\n", cells(node));
        continue;
      }
      out_ += fmt::format("<details{}><summary class=\"scope\">{}</summary>\n",
                          level < open_scope_levels ? " open" : "", cells(node));
      add(node.children, level + 1);
      out_ += "</details>";
    }
  }

  double longest_ns_ = 0;
  double min_ns_ = 0;
  std::size_t shown_ = 0;
  std::string out_;
};

std::string scope_track(std::string_view label, const std::vector<ScopeNode>& roots) {
  if (roots.empty()) return {};
  return fmt::format(R"(<div class="scope head"><span class="name">{}</span><span class="wide"></span>)"
                     R"(<span>Total</span><span class="wide">Count</span><span>Mean</span>)"
                     R"(<span class="wide">Longest</span></div>{})",
                     label, ScopeList{roots}.markup());
}

}  // namespace

std::string phase_section(const Report& report) {
  const auto& measured = report.figures.measured;
  if (!measured) return {};
  std::string rows;
  for (const log::Phase phase : log::phases) rows += phase_line(report, *measured, phase);
  std::string aside = report.has_device_time ? "Timed on the GPU. " : "";
  if (const auto steps = static_cast<double>(report.figures.warmup_steps); steps > 0) {
    aside +=
        fmt::format("Without {} of warm-up ({}).", count_text(steps, "step"), duration_text(report.figures.warmup_s));
  }
  return fmt::format(R"(<section id="phases"><header><h2>Where the time goes</h2><p class="aside">{}</p></header>)"
                     "<table><thead><tr><th>Phase</th><td></td><th>Share</th><th>A step</th>{}</tr></thead>"
                     "<tbody>{}</tbody></table></section>",
                     aside, report.ranks.size() > 1 ? R"(<th class="wide">Slowest</th><td class="wide"></td>)" : "",
                     rows);
}

std::string collective_section(const Report& report) {
  const std::vector<analysis::CollectiveTime>& collectives = report.parallelism.collectives;
  const std::string layout = layout_text(report);
  if (collectives.empty() && layout.empty()) return {};
  std::string rows;
  for (const analysis::CollectiveTime& each : collectives) {
    const double largest = collectives.front().share;
    rows += fmt::format(R"(<tr><th>{}</th><td class="fill">{}</td><td>{}</td><td>{}</td>)"
                        R"(<td class="wide"><small>{}</small></td></tr>)",
                        text(analysis::collective_text(each.kind, each.group)),
                        share_bar(each.share, largest, name_of(log::Phase::communication)), percent_text(each.share),
                        mean_text(each.wait_ms), traffic_text(each));
  }
  return fmt::format(R"(<section id="collectives"><header><h2>What the ranks wait for</h2><p class="aside">{}</p>)"
                     "</header><table><tbody>{}</tbody></table></section>",
                     text(layout), rows);
}

std::string latency_section(const Report& report) {
  if (!report.figures.measured) return {};
  std::string items;
  for (const auto& [name, ms] : report.figures.measured->step_ms.named()) {
    items += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, duration_text(ms / 1e3));
  }
  return fmt::format(R"(<section id="latency"><header><h2>Distribution of step times</h2></header>)"
                     R"(<div id="histogram"></div><dl class="percentiles">{}</dl></section>)",
                     items);
}

std::string slow_step_section(const Report& report, const analysis::Charts& charts) {
  if (report.slowest_steps.empty()) return {};
  const bool has_ranks = report.ranks.size() > 1;
  std::string rows;
  for (std::size_t i = 0; i < report.slowest_steps.size(); ++i) {
    const analysis::SlowStep& step = report.slowest_steps[i];
    rows += fmt::format(R"(<tr><th><button data-place="{}">{}</button></th><td>{}</td>{}<td class="prose">{}</td>)"
                        R"(<td>+{}</td><td class="prose fill wide">{}</td></tr>)",
                        charts.slowest_places[i], whole_text(step.number), duration_text(step.seconds),
                        has_ranks ? fmt::format("<td>{}</td>", step.rank) : "", phase_label(step.phase),
                        duration_text(step.excess_s),
                        step.where ? "<code>" + text(*step.where) + "</code>"
                                   : share_bar(step.excess_s, report.slowest_steps[0].seconds, name_of(step.phase)));
  }
  return fmt::format(R"(<section id="slowest"><header><h2>Slowest steps</h2></header><table><thead><tr><th>Step</th>)"
                     R"(<th>Took</th>{}<th class="prose">Slow in</th><th>Over usual</th></tr></thead>)"
                     "<tbody>{}</tbody></table></section>",
                     has_ranks ? "<th>Rank</th>" : "", rows);
}

std::string scope_section(const Report& report) {
  const std::string tracks = scope_track("Scope", report.scopes.main) +
                             scope_track("On other threads", report.scopes.background) +
                             scope_track("Timer", report.scopes.timers);
  if (tracks.empty()) return {};
  return fmt::format(R"(<section id="scopes"><header><h2>Scopes</h2><p class="aside">{}</p></header>{}</section>)",
                     report.ranks.size() > 1 ? "Summed over the ranks." : "", tracks);
}

std::string gpu_section(const Report& report) {
  std::string items;
  for (const auto& [label, line] : gpu_lines(report)) {
    items += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", label, text(line));
  }
  if (items.empty()) return {};
  return fmt::format(R"(<section id="gpus"><header><h2>{}</h2></header><dl class="lines">{}</dl></section>)",
                     report.gpus.empty() ? "FLOPs" : "GPUs", items);
}

}  // namespace stepwatch::output::html
