#include "diagnose/stalls.hpp"

#include <algorithm>
#include <map>

#include "base/statistics.hpp"
#include "base/wording.hpp"
#include "diagnose/segments.hpp"
#include "diagnose/thresholds.hpp"
#include "measure/sites.hpp"

namespace stepwatch::analysis {
namespace {

/// A stalled step takes this many times as long as a usual one with its work.
constexpr double stall_ratio = 3;
/// Below the median, which would be a stall if every second step had one.
constexpr double usual_percent = 40;
/// More long steps in a row are a slow stretch.
constexpr std::size_t max_stalls_in_a_row = 3;
/// A step with more work, as on longer sequences, has it in forward and backward alike.
constexpr double one_phase_share = 0.8;

constexpr std::size_t min_stalls = 3;
/// Stalls that are shorter than this share of the third longest have another cause.
constexpr double like_stall_ratio = 0.25;
/// A busy machine holds a step up for less than this, and at no regular steps.
constexpr double min_irregular_stall_s = 0.05;
/// This share of the gaps between regular stalls are the same.
constexpr double regular_share = 0.7;

struct StalledStep {
  std::uint64_t number = 0;
  double seconds = 0;
  double excess_s = 0;
};

using StalledSteps = std::array<SpillVector<StalledStep>, log::phase_count>;

/// `usual` is a step nearby that didn't stall.
void add_stall(const Segment& segment, std::size_t step, std::size_t usual, StalledSteps& found) {
  if (is_mostly_own_look(segment.timeline(), segment.index(step))) return;
  const AttemptSteps& attempt = *segment.attempt;
  const Member& last = attempt.last_in(step);
  auto excess_s = attempt.phases(last, step);
  std::ranges::transform(excess_s, attempt.phases(last, usual), excess_s.begin(), std::minus{});
  const auto phase = static_cast<std::size_t>(std::ranges::max_element(excess_s) - excess_s.begin());
  if (excess_s[phase] < one_phase_share * (attempt.length_s(step) - attempt.length_s(usual))) return;
  found[phase].push_back(
      {.number = segment.number(step), .seconds = attempt.length_s(step), .excess_s = excess_s[phase]});
}

double usual_of(const Segment& segment, auto measure) {
  SpillVector<double> values;
  values.reserve(segment.size());
  for (std::size_t step = segment.begin; step < segment.end; ++step) values.push_back(measure(step));
  return percentile(values, usual_percent);
}

void find_stalled_steps(const Segment& segment, StalledSteps& found) {
  const double usual_s = usual_of(segment, [&](std::size_t step) { return segment.attempt->length_s(step); });
  const double usual_work = usual_of(segment, [&](std::size_t step) { return segment.work(step); });
  const auto is_long = [&](std::size_t step) {
    const double work_ratio = usual_work > 0 ? std::max(segment.work(step) / usual_work, 1.0) : 1;
    return segment.attempt->length_s(step) > stall_ratio * work_ratio * usual_s;
  };
  for (std::size_t step = segment.begin; step < segment.end; ++step) {
    const std::size_t first = step;
    while (step < segment.end && is_long(step)) ++step;
    if (step - first > max_stalls_in_a_row || step - first == segment.size()) continue;
    for (std::size_t stall = first; stall < step; ++stall)
      add_stall(segment, stall, step < segment.end ? step : first - 1, found);
  }
}

std::optional<std::size_t> period_of(std::span<const StalledStep> steps) {
  std::map<std::uint64_t, double> gaps;
  for (std::size_t i = 1; i < steps.size(); ++i) ++gaps[steps[i].number - steps[i - 1].number];
  const auto [gap, count] = *max_by_value(gaps);
  return gap > 1 && count >= regular_share * static_cast<double>(steps.size() - 1) ? std::optional{gap} : std::nullopt;
}

std::optional<Stalls> pattern_in(SpillVector<StalledStep> steps, double run_s) {
  if (steps.size() < min_stalls) return std::nullopt;
  std::array<StalledStep, min_stalls> longest;
  std::ranges::partial_sort_copy(steps, longest, std::greater{}, &StalledStep::excess_s, &StalledStep::excess_s);
  const double third_s = longest.back().excess_s;
  steps.erase_if([third_s](const StalledStep& step) { return step.excess_s < like_stall_ratio * third_s; });
  Stalls stalls{.count = steps.size(), .first_step = steps.front().number, .period = period_of(steps)};
  if (!stalls.period && third_s < min_irregular_stall_s) return std::nullopt;
  const auto count = static_cast<double>(steps.size());
  for (const StalledStep& step : steps) {
    stalls.mean_s += step.seconds / count;
    stalls.usual_s += (step.seconds - step.excess_s) / count;
    stalls.share += step.excess_s / run_s;
    stalls.recurring_share += std::min(step.excess_s, third_s) / run_s;
  }
  return stalls.usual_s > 0 ? std::optional{stalls} : std::nullopt;
}

}  // namespace

std::string Stalls::rhythm_text() const {
  const std::string lengths = duration_text(mean_s) + " instead of " + duration_text(usual_s);
  if (period) return "1 step in " + whole_text(*period) + " takes " + lengths;
  return count_text(count, "step") + " take " + lengths + ", at no regular interval";
}

std::optional<Stalls> stalls_of(const Lockstep& lockstep) {
  StalledSteps found;
  for (const Segment& segment : segments_of(lockstep)) find_stalled_steps(segment, found);
  std::optional<Stalls> worst;
  for (const log::Phase phase : log::phases) {
    // These come now and then by their nature, and each has a cause of its own.
    if (is_downtime(phase) || has_role(phase, log::PhaseRole::pause)) continue;
    auto stalls = pattern_in(std::move(found[index_of(phase)]), lockstep.seconds);
    if (!stalls || stalls->recurring_share < (worst ? worst->recurring_share : threshold::note_share)) continue;
    stalls->phase = phase;
    worst = stalls;
  }
  return worst;
}

}  // namespace stepwatch::analysis
