// What every cause is judged on.
#pragma once

#include <algorithm>
#include <span>

#include "diagnose/input_profile.hpp"
#include "diagnose/lateness.hpp"
#include "diagnose/stalls.hpp"
#include "diagnose/thresholds.hpp"
#include "measure/lockstep.hpp"
#include "measure/summary.hpp"

namespace stepwatch::analysis {

/// Whether its utilisation is exact, or was sampled for long enough to judge by.
inline bool has_sure_utilization(const Gpu& gpu) {
  return gpu.report.utilization &&
         (gpu.has_exact_utilization() || gpu.measured_seconds() >= threshold::min_gpu_seconds);
}

struct Evidence {
  const Job& job;
  const Summary& summary;
  const Measured& measured;
  std::span<const Gpu> gpus;
  const Lockstep& lockstep;
  const std::optional<Replay>& replay;
  const Charges& charges;
  Lateness lateness;
  std::optional<Stalls> stalls;
  InputProfile input;  ///< Of the ranks that aren't stragglers in loading.
  /// For what a cause sees, but is too small or too uncertain for a finding.
  std::vector<std::string>& notes;

  /// That of the first rank, for what ranks have alike.
  [[nodiscard]] const Timeline& timeline() const { return job.ranks.front().processes.back().timeline; }
  [[nodiscard]] const ProcessProperties& properties() const { return timeline().properties; }
  [[nodiscard]] Layout layout() const { return job.layout.value_or(Layout{}); }
  [[nodiscard]] double model_share() const { return measured.model_share(); }
  /// The share of the run that goes to the charges that pass the test.
  template <typename Test>
  [[nodiscard]] double share_of(Test test) const {
    double seconds = 0;
    for (const Charge& charge : charges.all) seconds += test(charge) ? charge.seconds : 0;
    return charges.share(seconds);
  }

  /// At least the phase's share, so that two ranks' different faults don't hide each other.
  [[nodiscard]] double cost(log::Phase phase) const {
    return std::max(lockstep.cost[index_of(phase)], measured.phase(phase).share);
  }
};

}  // namespace stepwatch::analysis
