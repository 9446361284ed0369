#include "timeline/segment_finder.hpp"

#include <algorithm>

namespace stepwatch::analysis {
namespace {

/// With fewer steps for each, new optimizers are part of the method, as in an inner loop.
constexpr std::size_t min_steps_a_segment = 4;

}  // namespace

void SegmentFinder::add_update(const log::Event& update) {
  for (const std::uint64_t value : {log::optimizer_made_value(update.value, false), std::uint64_t{0}}) {
    const auto first = unused_.lower_bound({value, 0});
    const auto end = unused_.upper_bound({value, update.time_ns});
    if (first != end) first_updates_ns_.push_back(update.time_ns);
    unused_.erase(first, end);
  }
}

std::vector<std::size_t> SegmentFinder::starts_in(const Timeline& timeline) const {
  SpillVector<std::size_t> steps;
  for (const std::int64_t time_ns : first_updates_ns_) steps.push_back(timeline.step_at(time_ns + 1));
  std::ranges::sort(steps);
  // A model's second optimizer may begin a few steps after its first, as a generator's does.
  std::vector<std::size_t> starts;
  std::size_t previous = 0;
  for (const std::size_t step : steps) {
    if (step >= previous + min_steps_a_segment && step < timeline.steps.size()) starts.push_back(step);
    previous = step;
  }
  return starts;
}

}  // namespace stepwatch::analysis
