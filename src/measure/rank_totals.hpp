// Sums over all of a rank's finished steps. Unlike the report's figures they include the warm-up, and so never fall.
#pragma once

#include <array>
#include <cstddef>

#include "job/job.hpp"

namespace stepwatch::analysis {

struct RankTotals {
  std::size_t steps = 0;
  Counts counts;
  std::array<double, log::phase_count> phase_s{};
};

inline RankTotals totals_of(const Rank& rank) {
  RankTotals totals;
  for (const Process& process : rank.processes) {
    for (const Step& step : process.timeline.steps) {
      ++totals.steps;
      totals.counts += step.counts;
      for (std::size_t i = 0; i < log::phase_count; ++i) totals.phase_s[i] += step.phase_s[i];
    }
  }
  return totals;
}

}  // namespace stepwatch::analysis
