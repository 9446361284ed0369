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
  Alignment alignment;
  const AttemptSteps* common = nullptr;  ///< Null if no step of it can be compared across ranks.

  /// It gives the steps' numbers and times.
  [[nodiscard]] const Timeline& lead() const { return alignment.lead().timeline; }
  /// Its index in `common`, if it can be compared.
  [[nodiscard]] std::optional<std::size_t> compared(std::size_t step) const {
    return common == nullptr ? std::nullopt : common->step_at(step);
  }
};

/// They point into both arguments.
std::vector<AttemptOnAxis> attempts_on_axis(const Job& job, const Lockstep& lockstep);

const AttemptOnAxis& attempt_at(std::span<const AttemptOnAxis> attempts, std::size_t place);

// Each needs what those before it add.
void add_step_bins(std::span<const AttemptOnAxis> attempts, const Summary& summary, Charts& charts);
void add_rank_charts(std::span<const AttemptOnAxis> attempts, const Summary& summary, Charts& charts);
void add_gauge_tracks(std::span<const AttemptOnAxis> attempts, Charts& charts);

Histogram histogram_of(const Job& job, const Distribution& step_ms);

}  // namespace stepwatch::analysis
