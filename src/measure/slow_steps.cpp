#include "measure/slow_steps.hpp"

#include <algorithm>

#include "base/statistics.hpp"
#include "base/sweeper.hpp"
#include "measure/sites.hpp"

namespace stepwatch::analysis {
namespace {

constexpr std::size_t listed_slow_steps = 5;

/// A function with more of a step's samples than this is named for it.
constexpr double blamed_function_share = 0.5;

struct StepOfAttempt {
  const AttemptSteps* attempt;
  std::size_t step;
  double seconds;
};

std::vector<StepOfAttempt> longest_steps(const Lockstep& lockstep) {
  std::vector<StepOfAttempt> longest;
  for (const AttemptSteps& attempt : lockstep.attempts) {
    for (std::size_t i = 0; i < attempt.size(); ++i) {
      const double seconds = attempt.length_s(i);
      if (longest.size() == listed_slow_steps && seconds <= longest.back().seconds) continue;
      const auto place = std::ranges::upper_bound(longest, seconds, std::greater{}, &StepOfAttempt::seconds);
      longest.insert(place, {.attempt = &attempt, .step = i, .seconds = seconds});
      if (longest.size() > listed_slow_steps) longest.pop_back();
    }
  }
  return longest;
}

PhaseSeconds usual_phases(const AttemptSteps& attempt, const Member& member) {
  constexpr std::size_t max_steps = 1001;
  const std::size_t stride = (attempt.size() / max_steps) + 1;
  std::array<std::vector<double>, log::phase_count> seconds;
  for (std::size_t i = 0; i < attempt.size(); i += stride) {
    note_jump(stride * sizeof(Step));
    const StepPhases phase_s = attempt.phases(member, i);
    for (std::size_t p = 0; p < log::phase_count; ++p) seconds[p].push_back(phase_s[p]);
  }
  PhaseSeconds usual{};
  for (std::size_t p = 0; p < log::phase_count; ++p) usual[p] = percentile(seconds[p], 50);
  return usual;
}

SlowStep explain_step(const Job& job, const AttemptSteps& attempt, std::size_t step) {
  const Member& last = attempt.last_in(step);
  const Timeline& timeline = last.process->timeline;
  const auto phase_s = attempt.phases(last, step);
  PhaseSeconds excess = usual_phases(attempt, last);
  std::ranges::transform(phase_s, excess, excess.begin(), std::minus<double>{});
  const auto worst = static_cast<std::size_t>(std::ranges::max_element(excess) - excess.begin());
  const std::size_t index = attempt.index(last, step);
  const std::size_t place = attempt.place(step);
  // A rank's own count is off once it has lost a step.
  const bool has_own_number = timeline.has_given_numbers() || index == place;
  SlowStep slow{.number = has_own_number ? timeline.number(index) : attempt.alignment.lead().timeline.number(place),
                .attempt = attempt.number,
                .index = place,
                .rank = job.ranks[last.rank_index].id,
                .seconds = to_seconds(timeline.duration_ns(index)),
                .phase = static_cast<log::Phase>(worst),
                .phase_s = phase_s[worst],
                .excess_s = excess[worst],
                .where = {},
                .begins_segment = std::ranges::binary_search(timeline.segment_starts, index),
                .is_own_look = is_mostly_own_look(timeline, index)};
  if (slow.phase == log::Phase::other) {
    SiteProfile sites;
    sites.add({.timeline = &timeline, .first = index, .end = index + 1});
    const auto functions = sites.functions();
    if (!functions.empty() && functions.front().share > blamed_function_share) {
      slow.where = functions.front().site.where();
    }
  }
  return slow;
}

}  // namespace

std::vector<SlowStep> slowest_steps(const Job& job, const Lockstep& lockstep) {
  std::vector<SlowStep> steps;
  for (const StepOfAttempt& step : longest_steps(lockstep))
    steps.push_back(explain_step(job, *step.attempt, step.step));
  std::ranges::stable_sort(steps, std::greater{}, &SlowStep::seconds);
  return steps;
}

}  // namespace stepwatch::analysis
