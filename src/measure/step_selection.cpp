#include "measure/step_selection.hpp"

#include <algorithm>

namespace stepwatch::analysis {
namespace {

/// More ranks would tell the same.
constexpr std::size_t max_profiled_ranks = 32;

}  // namespace

std::span<const Sample> StepSelection::samples() const {
  const auto* const begin = std::ranges::lower_bound(timeline->samples, first, {}, &Sample::step);
  return {begin, std::ranges::lower_bound(begin, timeline->samples.end(), end, {}, &Sample::step)};
}

std::vector<StepSelection> measured_steps(const Job& job, std::span<const std::size_t> ranks) {
  std::vector<StepSelection> selections;
  const std::size_t count = std::min(ranks.size(), max_profiled_ranks);
  for (std::size_t i = 0; i < count; ++i) {
    for (const auto& [timeline, warmup, origin_ns] : job.ranks[ranks[i * ranks.size() / count]].processes) {
      selections.push_back({.timeline = &timeline, .first = warmup, .end = timeline.steps.size()});
    }
  }
  return selections;
}

std::vector<StepSelection> measured_steps(const Job& job) {
  std::vector<std::size_t> ranks;
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    if (!job.ranks[i].processes.back().timeline.has_few_sites) ranks.push_back(i);
  }
  return measured_steps(job, ranks);
}

}  // namespace stepwatch::analysis
