// The job's steps on one axis, and the parts of `Charts` that are made along it.
#pragma once

#include <span>
#include <vector>

#include "measure/charts/charts.hpp"
#include "measure/lockstep.hpp"

namespace stepwatch::analysis {

/// An attempt's place on the axis, with the processes that took its steps.
struct AttemptOnAxis {
  AttemptRange range;
  std::vector<Member> members;
  const Timeline* lead = nullptr;        ///< One that took them all. It gives their numbers and times.
  const AttemptSteps* common = nullptr;  ///< Null if no step of it can be compared across ranks.

  [[nodiscard]] bool is_compared(std::size_t step) const {
    return common != nullptr && step >= common->first && step < common->end;
  }
};

/// They point into both arguments.
std::vector<AttemptOnAxis> attempts_on_axis(const Job& job, const Lockstep& lockstep);

const AttemptOnAxis& attempt_at(std::span<const AttemptOnAxis> attempts, std::size_t place);

/// How long the job took over a step.
float length_ms(const AttemptOnAxis& attempt, std::size_t step);

// Each needs what those before it add.
void add_step_bins(std::span<const AttemptOnAxis> attempts, const Summary& summary, Charts& charts);
void add_rank_charts(std::span<const AttemptOnAxis> attempts, const Summary& summary, Charts& charts);
void add_gauge_tracks(std::span<const AttemptOnAxis> attempts, Charts& charts);

Histogram histogram_of(const Job& job, const Distribution& step_ms);

}  // namespace stepwatch::analysis
