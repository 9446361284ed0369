#include "measure/charts/charts.hpp"

#include <algorithm>
#include <utility>

#include "measure/charts/step_axis.hpp"

namespace stepwatch::analysis {

Binning binning_of(std::size_t steps, std::size_t max_bins) {
  const auto divided_up = [](std::size_t a, std::size_t b) { return (a + b - 1) / b; };
  const std::size_t width = std::max<std::size_t>(divided_up(steps, std::max<std::size_t>(max_bins, 1)), 1);
  return {.width = width, .count = divided_up(steps, width)};
}

std::vector<AttemptOnAxis> attempts_on_axis(const Job& job, const Lockstep& lockstep) {
  std::vector<AttemptOnAxis> attempts;
  for (std::vector<Member>& members : members_by_attempt(job.ranks)) {
    attempts.emplace_back().members = std::move(members);
  }
  for (const AttemptSteps& common : lockstep.attempts) attempts[common.number].common = &common;
  for (AttemptOnAxis& attempt : attempts) {
    attempt.alignment = attempt.common != nullptr ? attempt.common->alignment : Alignment{job, attempt.members};
    attempt.range = {.place = 0, .steps = attempt.alignment.places(), .warmup = attempt.alignment.lead().warmup};
  }
  std::erase_if(attempts, [](const AttemptOnAxis& attempt) { return attempt.range.steps == 0; });
  for (std::size_t i = 1; i < attempts.size(); ++i) {
    attempts[i].range.place = attempts[i - 1].range.place + attempts[i - 1].range.steps;
  }
  return attempts;
}

const AttemptOnAxis& attempt_at(std::span<const AttemptOnAxis> attempts, std::size_t place) {
  return *(
      std::ranges::upper_bound(attempts, place, {}, [](const AttemptOnAxis& attempt) { return attempt.range.place; }) -
      1);
}

Charts charts_of(const Job& job, const Summary& summary) {
  const Lockstep lockstep = lockstep_of(job);
  const std::vector<AttemptOnAxis> attempts = attempts_on_axis(job, lockstep);
  Charts charts;
  if (attempts.empty()) return charts;
  for (const AttemptOnAxis& attempt : attempts) charts.attempts.push_back(attempt.range);
  charts.steps = attempts.back().range.place + attempts.back().range.steps;
  add_step_bins(attempts, summary, charts);
  add_rank_charts(attempts, summary, charts);
  add_gauge_tracks(attempts, charts);
  if (summary.figures.measured) charts.histogram = histogram_of(job, summary.figures.measured->step_ms);
  return charts;
}

}  // namespace stepwatch::analysis
