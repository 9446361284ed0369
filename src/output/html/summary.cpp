// The top of the page: what ran, what is wrong with it, and its main figures.
#include <fmt/format.h>

#include <array>
#include <ctime>

#include "base/wording.hpp"
#include "measure/applied.hpp"
#include "output/html/encoding.hpp"
#include "output/html/parts.hpp"
#include "output/report_wording.hpp"

namespace stepwatch::output::html {
namespace {

using analysis::Report;

/// Empty if no log tells.
std::string start_text(const analysis::Job& job) {
  std::int64_t unix_ns = 0;
  if (!job.ranks.empty()) unix_ns = job.ranks.front().processes.front().timeline.unix_origin_ns();
  if (!job.launchers.empty()) unix_ns = job.launchers.front().unix_origin_ns();
  const std::time_t seconds = unix_ns / 1'000'000'000;
  std::tm time{};
  if (seconds <= 0 || ::gmtime_r(&seconds, &time) == nullptr) return {};
  std::array<char, 64> out{};
  return {out.data(), std::strftime(out.data(), out.size(), "%Y-%m-%d %H:%M UTC", &time)};
}

/// Evidence may hold a stack, so its lines stay lines.
std::string reason(std::string_view label, std::string_view prose) {
  if (prose.empty()) return {};
  std::string lines;
  for (std::size_t end = prose.find('\n'); end != std::string_view::npos; end = prose.find('\n')) {
    lines += text(prose.substr(0, end)) + "\n";
    prose.remove_prefix(end + 1);
  }
  return fmt::format("<div><dt>{}</dt><dd>{}{}</dd></div>", label, lines, text(prose));
}

std::string verdict_card(std::string_view tone, bool is_first, std::string_view id, const analysis::Finding& finding) {
  const std::string gain = finding.speedup
                               ? fmt::format(R"(<p class="gain"><b>{:.1f}×</b> {}</p>)", *finding.speedup,
                                             finding.speedup_is_bound ? "speed-up at most" : "expected speed-up")
                               : "";
  const std::string where =
      finding.where ? fmt::format("<div><dt>Where</dt><dd><code>{}{}</code></dd></div>", text(*finding.where),
                                  finding.source.empty() ? "" : "\n    " + text(finding.source))
                    : "";
  std::string frames;
  for (const std::string& frame : finding.stack) frames += (frames.empty() ? "" : "\n") + text(frame);
  const std::string stack = frames.empty() ? "" : "<div><dt>Stack</dt><dd><code>" + frames + "</code></dd></div>";
  return fmt::format(R"(<article class="verdict {0}"><header><div><p class="kicker">{1} <code>{2}</code></p>)"
                     "<{3}>{4}</{3}></div>{5}</header><dl>{6}{7}{8}</dl></article>\n",
                     tone, is_first ? "Verdict" : "Also", id, is_first ? "h1" : "h2", text(finding.headline), gain,
                     reason("Why", finding.evidence), reason("Next", finding.advice), where + stack);
}

std::string verdict_without_findings(const Report& report) {
  analysis::Finding plain;

  if (!report.figures.measured) {
    plain.headline = "No steps to measure.";
    plain.evidence = report.unknown.at("step_ms");
  } else if (is_too_short(*report.figures.measured)) {
    plain.headline = fmt::format("{}.", too_short_text);
    plain.evidence = why_too_short_text(*report.figures.measured) + " " + where_time_goes_text(report);
  } else if (!report.is_known(log::Phase::data)) {
    plain.headline = "No waste found, but the wait for data is unknown.";
    plain.evidence = report.unknown.at("phases.data");
  } else {
    plain.headline = "No waste found.";
    plain.evidence = where_time_goes_text(report);
    plain.advice = levers_text(report);
    return verdict_card("good", true, report.verdict(), plain);
  }
  return verdict_card("unsure", true, report.verdict(), plain);
}

std::string tile(std::string_view label, std::string_view value, std::string_view remark) {
  return fmt::format("<div><dt>{}</dt><dd><b>{}</b><small>{}</small></dd></div>", label, value, remark);
}

std::string throughput_tile(const analysis::Rates& rates) {
  const std::string steps = number_text(rates.steps_per_s) + " steps/s";
  if (const auto tokens = rates.real_tokens_per_s()) {
    const std::string other = throughput_texts(rates).front();
    if (rates.padding_share() <= 0) return tile("Tokens a second", number_text(*tokens), other);
    return tile("Real tokens a second", number_text(*tokens),
                percent_text(rates.padding_share()) + " padding, " + other);
  }
  if (!rates.samples_per_s) return tile("Steps a second", number_text(rates.steps_per_s), "samples unknown");
  return tile("Samples a second", number_text(*rates.samples_per_s), steps);
}

}  // namespace

std::string title(const Report& report) {
  return fmt::format("{}: {} · stepwatch", text(report.verdict()), size_text(report));
}

std::string heading(const analysis::Job& job, const Report& report) {
  std::string facts = fmt::format(R"(<li class="status {0}">{0}</li>)", name_of(report.status));
  if (!report.missing_ranks.empty()) {
    facts += fmt::format(R"(<li class="status missing">{} missing</li>)", ranks_text(report.missing_ranks));
  }
  facts += fmt::format("<li>{}</li>", size_text(report));
  if (report.figures.restarts > 0) {
    facts += fmt::format("<li>{}</li>", count_text(report.figures.restarts, "restart"));
  }
  if (const std::string start = start_text(job); !start.empty()) facts += fmt::format("<li>{}</li>", start);
  if (const std::string applied = analysis::applied_text(report.applied); !applied.empty()) {
    facts += fmt::format("<li>applied {}</li>", text(applied));
  }
  const std::string command =
      report.command.empty() ? "" : fmt::format(R"(<code id="command">{}</code>)", text(report.command));
  return fmt::format(R"(<ul class="facts">{}</ul>{})", facts, command);
}

std::string verdicts(const Report& report) {
  if (report.findings.empty()) return verdict_without_findings(report);
  std::string out;
  for (const analysis::Finding& finding : report.findings) {
    out += verdict_card("bad", out.empty(), finding.cause->id, finding);
  }
  return out;
}

std::string key_figures(const Report& report) {
  const analysis::Figures& figures = report.figures;
  if (!figures.measured) return {};
  const Distribution& ms = figures.measured->step_ms;
  std::string tiles =
      throughput_tile(figures.measured->throughput) +
      tile("Median step", duration_text(ms.p50 / 1e3), "p99 " + duration_text(ms.p99 / 1e3)) +
      tile("Wall time", duration_text(figures.wall_s), "after " + duration_text(figures.startup_s) + " of start-up");
  if (figures.lost) tiles += tile("Goodput", percent_text(figures.lost->goodput()), "of all time is training");
  if (const auto& memory = report.memory; memory && memory->parameters) {
    double bytes = 0;
    for (const analysis::MemoryPart& part : analysis::memory_parts) bytes += ((*memory).*part.bytes).value_or(0);
    tiles += tile("Memory", bytes_text(bytes), memory_parts_text(report));
  }
  if (report.mfu) {
    tiles += tile("MFU", percent_text(report.mfu->share()), number_text(report.mfu->flops_per_s / 1e12) + " TFLOP/s");
  }
  return fmt::format(R"(<dl class="figures">{}</dl>)", tiles);
}

std::string notes(const Report& report) {
  if (report.notes.empty()) return {};
  std::string items;
  for (const std::string& note : report.notes) items += fmt::format("<li>{}</li>\n", text(note));
  return fmt::format(R"(<section id="notes"><h2>Notes</h2><ul>{}</ul></section>)", items);
}

}  // namespace stepwatch::output::html
