// What every cause is judged on.
#pragma once

#include <algorithm>
#include <span>

#include "diagnose/input_profile.hpp"
#include "diagnose/lateness.hpp"
#include "measure/lockstep.hpp"
#include "measure/summary.hpp"

namespace stepwatch::analysis {

struct Evidence {
  const Job& job;
  const Summary& summary;
  const Measured& measured;
  std::span<const Gpu> gpus;
  const Lockstep& lockstep;
  Lateness lateness;
  InputProfile input;  ///< Of the ranks that aren't stragglers in loading.
  /// For what a cause sees, but is too small or too uncertain for a finding.
  std::vector<std::string>& notes;

  /// At least the phase's share, so that two ranks' different faults don't hide each other.
  [[nodiscard]] double cost(log::Phase phase) const {
    return std::max(lockstep.cost[index_of(phase)], measured.phase(phase).share);
  }
};

}  // namespace stepwatch::analysis
