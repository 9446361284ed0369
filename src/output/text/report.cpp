#include "output/reports.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/terminal.hpp"
#include "base/wording.hpp"
#include "measure/applied.hpp"
#include "output/report_wording.hpp"
#include "output/text/lines.hpp"

namespace stepwatch::output {
namespace {

using analysis::Report;

constexpr std::size_t scope_name_width = 36;
constexpr std::size_t max_scope_rows = 20;
constexpr std::size_t max_slow_steps = 3;
constexpr std::size_t max_collectives = 4;
constexpr std::size_t max_stack_lines = 4;
constexpr double min_lost_share = 0.001;  // Less would be written as 0.0%.

std::string headline(const Report& report) {
  const analysis::Figures& figures = report.figures;
  std::string line = "stepwatch: " + size_text(report);
  if (figures.steps > 0) line += ", " + duration_text(figures.wall_s);
  if (figures.measured) {
    for (const std::string& rate : throughput_texts(figures.measured->throughput)) line += ", " + rate;
  }
  if (report.status != log::Status::finished) line += fmt::format(" ({})", name_of(report.status));
  return line + "\n";
}

std::string stack_lines(std::span<const std::string> frames) {
  std::string out;
  for (const std::string& frame : frames.last(std::min(frames.size(), max_stack_lines))) {
    out += label_column(out.empty() ? "Stack" : "") + printable(frame) + '\n';  // Unbroken, to be clicked on.
  }
  return out;
}

/// A stack ends near its `where`, and says more.
std::string where_lines(const analysis::Finding& finding) {
  if (!finding.where || !finding.stack.empty()) return {};
  return label_column("Where") + printable(*finding.where) + '\n' +
         (finding.source.empty() ? "" : label_column("") + "    " + printable(finding.source) + '\n');
}

std::string verdict(const Report& report) {
  if (!report.figures.measured && report.findings.empty()) {
    return labelled("Verdict", "No steps to measure (no_steps).") + labelled("Why", report.unknown.at("step_ms"));
  }
  if (const auto& measured = report.figures.measured; report.findings.empty() && measured && is_too_short(*measured)) {
    return labelled("Verdict", fmt::format("{} (too_short).", too_short_text)) +
           labelled("Why", why_too_short_text(*measured)) + labelled("Time", where_time_goes_text(report));
  }
  if (report.findings.empty()) {
    return labelled("Verdict", healthy_text(report.is_known(log::Phase::data))) +
           labelled("Time", where_time_goes_text(report)) +
           (report.levers.empty() ? "" : labelled("Next", levers_text(report)));
  }
  std::string out;
  for (const analysis::Finding& finding : report.findings) {
    out += (out.empty() ? "" : "\n") + labelled(out.empty() ? "Verdict" : "Also", headline_text(finding)) +
           where_lines(finding) + labelled("Why", finding.evidence) + stack_lines(finding.stack) +
           labelled("Next", advice_text(finding));
  }
  return out;
}

std::string slowest_rank(const Report& report, log::Phase phase) {
  const analysis::RankReport& slowest = report.slowest_in(phase);
  return fmt::format("{} ({} ms)", slowest.rank, number_text(slowest.time_in(phase).mean_ms));
}

std::string phase_row(std::string_view name, std::string_view mean_ms, std::string_view seconds, std::string_view share,
                      std::string_view rest = {}) {
  return table_line(fmt::format("  {:<14}{:>9}{:>10}{:>8}  {}", name, mean_ms, seconds, share, rest));
}

std::string phase_table(const Report& report, const analysis::Measured& measured) {
  const bool has_ranks = report.ranks.size() > 1;
  const auto seconds = [](double value) { return fmt::format("{:.3f}", value); };
  std::string out = phase_row("phase", "mean ms", "total s", "share", has_ranks ? bar(0) + "  slowest rank" : "");
  for (const log::Phase phase : log::phases) {
    const analysis::PhaseTime& time = measured.phase(phase);
    if (!report.is_known(phase)) out += phase_row(name_of(phase), "?", "?", "?", unknown_phase_text);
    if (time.seconds == 0) continue;
    out += phase_row(name_of(phase), number_text(time.mean_ms), seconds(time.seconds), percent_text(time.share),
                     bar(time.share) + "  " + (has_ranks ? slowest_rank(report, phase) : ""));
  }
  out += phase_row("all phases", number_text(measured.step_ms.mean), seconds(measured.seconds), "100%");
  if (const analysis::Figures& figures = report.figures; figures.warmup_steps > 0) {
    const auto steps = static_cast<double>(figures.warmup_steps);
    out += phase_row("warm-up", number_text(1e3 * figures.warmup_s / steps), seconds(figures.warmup_s), "",
                     count_text(steps, "step") + ", left out of the rest");
  }
  return out;
}

std::string_view source_text(analysis::SampleSource source) {
  if (source == analysis::SampleSource::step) return "as given to step()";
  if (source == analysis::SampleSource::input) return "counted in the model's inputs";
  return source == analysis::SampleSource::batch ? "counted in the batches" : "by the loader's batch size";
}

/// Only those that stand out.
std::string slow_step_lines(const Report& report, const analysis::Measured& measured) {
  std::string out;
  for (const analysis::SlowStep& step : report.slowest_steps | std::views::take(max_slow_steps)) {
    if (1e3 * step.seconds < analysis::slow_step_ratio * measured.step_ms.p50) break;
    out += labelled(out.empty() ? "Slowest" : "",
                    fmt::format("step {}: {}, with {} in {}{}", step.number, duration_text(step.seconds),
                                duration_text(step.phase_s), step.where.value_or(std::string{name_of(step.phase)}),
                                report.ranks.size() > 1 ? fmt::format(" on rank {}", step.rank) : ""));
  }
  return out;
}

std::string goodput_text(const analysis::LostTime& lost) {
  std::string parts;
  for (const analysis::LostPart& part : analysis::lost_parts) {
    if (lost.*part.seconds <= min_lost_share * lost.whole_s) continue;
    parts += fmt::format("{}{} {}", parts.empty() ? ". Lost: " : ", ", part.words, duration_text(lost.*part.seconds));
  }
  return fmt::format("{} of {}{}", percent_text(lost.goodput()), duration_text(lost.whole_s), parts);
}

std::string periodic_text() {
  std::string text;
  for (const analysis::LostPart& part : analysis::lost_phases) {
    if (log::is_periodic(part.phase)) text += fmt::format("{}{}", text.empty() ? "" : " and ", part.words);
  }
  return text;
}

std::string parallelism_lines(const Report& report) {
  const std::string layout = layout_text(report);
  std::string waits;
  for (const analysis::CollectiveTime& each : report.parallelism.collectives | std::views::take(max_collectives)) {
    if (each.share < min_lost_share) break;
    const std::string traffic = traffic_text(each);
    waits += labelled(waits.empty() ? "Waits" : "", fmt::format("{} in {}{}{}", percent_text(each.share),
                                                                analysis::collective_text(each.kind, each.group),
                                                                traffic.empty() ? "" : ": ", traffic));
  }
  return (layout.empty() ? "" : labelled("Layout", layout)) + waits;
}

std::string details(const Report& report, const analysis::Measured& measured) {
  const analysis::Figures& figures = report.figures;
  const Distribution& ms = measured.step_ms;
  std::string out = labelled(
      "Step ms", fmt::format("p50 {}   p90 {}   p95 {}   p99 {}   max {}", number_text(ms.p50), number_text(ms.p90),
                             number_text(ms.p95), number_text(ms.p99), number_text(ms.max)));
  out += slow_step_lines(report, measured);
  if (figures.samples) {
    std::string text = fmt::format("{}, {}", count_text(*figures.samples, "sample"), source_text(report.sample_source));
    if (measured.training_only.samples_per_s != measured.throughput.samples_per_s) {
      text += fmt::format("; {}/s without {}", number_text(measured.training_only.samples_per_s.value_or(0)),
                          periodic_text());
    }
    out += labelled("Work", text);
  } else {
    out += labelled("Work", "Samples unknown. " + report.unknown.at("samples"));
  }
  if (const std::string memory = memory_parts_text(report); !memory.empty()) out += labelled("Memory", memory);
  out += parallelism_lines(report);
  if (report.has_device_time) out += labelled("Timed", "On the GPU: data is only the wait that left it idle");
  return figures.lost ? out + labelled("Goodput", goodput_text(*figures.lost)) : out;
}

void add_scope_rows(const std::vector<analysis::ScopeNode>& nodes, const std::string& indent,
                    std::vector<std::string>& rows) {
  for (const analysis::ScopeNode& node : nodes) {
    const double seconds = node.seconds();
    const std::string on_gpu = node.device_count == 0 ? "" : fmt::format("  {:.3f} on the GPU", node.device_seconds());
    rows.push_back(fmt::format(
        "  {}{:>11}{:>11}{:>11}{:>10.3f}{}\n", fitted(indent + printable(node.name), scope_name_width), node.count,
        number_text(mean_ms_of(node)), number_text(1e3 * to_seconds(node.max_ns)), seconds, on_gpu));
    add_scope_rows(node.children, indent + "  ", rows);
  }
}

std::string scope_table(std::string_view title, const std::vector<analysis::ScopeNode>& nodes) {
  if (nodes.empty()) return {};
  std::vector<std::string> rows;
  add_scope_rows(nodes, "", rows);
  std::string out = fmt::format("\n  {:<{}}{:>11}{:>11}{:>11}{:>10}\n", title, scope_name_width, "calls", "mean ms",
                                "max ms", "total s");
  for (std::size_t i = 0; i < std::min(rows.size(), max_scope_rows); ++i) out += rows[i];
  if (rows.size() > max_scope_rows)
    out += fmt::format("  and {} more, in the JSON report\n", rows.size() - max_scope_rows);
  return out;
}

}  // namespace

std::string text_report(const Report& report) {
  const std::string applied = analysis::applied_text(report.applied);
  std::string out = headline(report) + "\n" + (applied.empty() ? "" : labelled("Applied", applied)) + verdict(report);
  if (const auto& measured = report.figures.measured) {
    out += "\n" + phase_table(report, *measured) + line_table(report) + "\n" + details(report, *measured) +
           startup_lines(report);
    for (const auto& [label, text] : gpu_lines(report)) out += labelled(label, text);
  }
  out += scope_table("scope", report.scopes.main) + scope_table("on other threads", report.scopes.background) +
         scope_table("timer", report.scopes.timers);
  if (!report.notes.empty()) out += '\n';
  for (const std::string& note : report.notes) out += labelled("Note", note);
  return out;
}

}  // namespace stepwatch::output
