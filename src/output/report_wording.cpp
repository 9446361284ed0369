#include "output/report_wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/wording.hpp"

namespace stepwatch::output {

std::string size_text(const analysis::Report& report) {
  const std::string ranks = report.ranks.size() > 1 ? count_text(report.ranks.size(), "rank") + ", " : "";
  return ranks + count_text(report.figures.steps, "step");
}

std::vector<std::string> throughput_texts(const analysis::Rates& rates) {
  std::vector<std::string> texts{rates.samples_per_s ? number_text(*rates.samples_per_s) + " samples/s"
                                                     : number_text(rates.steps_per_s) + " steps/s"};
  if (const auto real = rates.real_tokens_per_s()) {
    const double padding = rates.padding_share();
    texts.push_back(number_text(*real) +
                    (padding > 0 ? " real tokens/s (" + percent_text(padding) + " padding)" : " tokens/s"));
  }
  if (rates.generated_tokens_per_s) texts.push_back(number_text(*rates.generated_tokens_per_s) + " generated tokens/s");
  return texts;
}

std::string headline_text(const analysis::Finding& finding) {
  return fmt::format("{} ({})", finding.headline, finding.cause->id);
}

std::string advice_text(const analysis::Finding& finding) {
  if (!finding.speedup) return finding.advice;
  return fmt::format("{} Expect {} {:.1f}x.", finding.advice, finding.speedup_is_bound ? "up to" : "about",
                     *finding.speedup);
}

std::string_view healthy_text(bool knows_data) {
  return knows_data ? "No waste found (healthy)." : "No waste found (healthy), but the wait for data is unknown.";
}

std::string why_too_short_text(const analysis::Measured& measured) {
  return fmt::format(
      "No waste shows in {} after the warm-up, but a run so short can't show what recurs or grows. It takes {:.0f}.",
      count_text(measured.steps, "step"), analysis::min_judged_steps);
}

std::string where_time_goes_text(const analysis::Report& report) {
  constexpr std::size_t max_phases = 3;
  constexpr double min_share = 0.05;
  const analysis::Measured measured = report.figures.measured.value_or(analysis::Measured{});
  auto phases = log::phases;
  std::ranges::stable_sort(phases, std::greater{}, [&](log::Phase phase) { return measured.phase(phase).share; });
  std::vector<std::string> parts;
  for (const log::Phase phase : phases | std::views::take(max_phases)) {
    const double share = measured.phase(phase).share;
    if (share >= min_share || parts.empty())
      parts.push_back(fmt::format("{} ({})", name_of(phase), percent_text(share)));
  }
  std::string text = fmt::format("The time goes to {}.", fmt::join(parts, ", "));
  if (report.lines.empty()) return text;
  const analysis::Line& line = report.lines.front();
  return fmt::format("{} The costliest line is {}, with {}.", text, log::short_where(line.where),
                     percent_text(line.share));
}

std::string levers_text(const analysis::Report& report) {
  std::vector<std::string> levers(report.levers.size());
  std::ranges::transform(report.levers, levers.begin(), [](const analysis::Change& lever) -> std::string {
    if (lever.setting == "compile") return "torch.compile";
    if (lever.to == "true" || lever.to == "false") return lever.setting + (lever.to == "true" ? "=True" : "=False");
    return lever.to + " " + lever.setting;
  });
  return levers.empty() ? ""
                        : fmt::format("Only a trial can tell what these would gain: {}. See 'stepwatch try'.",
                                      fmt::join(levers, ", "));
}

std::string edit_text(const analysis::Edit& edit) {
  return edit.call.empty() ? edit.code : fmt::format("{}(..., {})", edit.call, edit.code);
}

std::string edits_text(const analysis::Applied& applied) {
  std::vector<std::string> lines(applied.edits.size());
  std::ranges::transform(applied.edits, lines.begin(), [](const analysis::Edit& edit) {
    return (edit.where.empty() ? "" : edit.where + ": ") + edit_text(edit);
  });
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string layout_text(const analysis::Report& report) {
  const auto& [layout, collectives, pipeline, balanced_speedup] = report.parallelism;
  if (!layout || (layout->ranks_a_batch() == 1 && layout->sharding.empty())) return {};
  std::string text = fmt::format("{} data", layout->data);
  if (!layout->sharding.empty()) text += fmt::format(" ({})", layout->sharding);
  for (const auto& [name, size] :
       {std::pair{"tensor", layout->tensor}, {"context", layout->context}, {"pipeline", layout->pipeline}}) {
    if (size > 1) text += fmt::format(" x {} {}", size, name);
  }
  if (!pipeline) return text;
  return fmt::format("{}, with {} and a bubble of {}", text, count_text(pipeline->micro_batches, "micro-batch"),
                     percent_text(pipeline->bubble_share));
}

std::string traffic_text(const analysis::CollectiveTime& collective) {
  if (collective.calls <= 0) return {};
  const bool is_whole = std::abs(collective.calls - std::round(collective.calls)) < 1e-6;
  return (is_whole ? count_text(collective.calls, "call") : number_text(collective.calls) + " calls") +
         (collective.bytes > 0 ? " and " + bytes_text(collective.bytes) : "") + " a step";
}

std::string memory_parts_text(const analysis::Report& report) {
  std::vector<std::string> parts;
  for (const analysis::MemoryPart& part : analysis::memory_parts) {
    const double bytes = (report.memory.value_or(analysis::MemoryUse{}).*part.bytes).value_or(0);
    if (bytes > 0) parts.push_back(fmt::format("{} {}", part.words, bytes_text(bytes)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace stepwatch::output
