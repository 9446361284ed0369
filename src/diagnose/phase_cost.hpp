// What the causes that cost time have in common, above all those that are one phase taking too long.
#pragma once

#include <string>
#include <vector>

#include "diagnose/diagnose.hpp"

namespace stepwatch::analysis {

/// What is left of the run after saving that share of it, and the gain from that.
double remaining_share(double saved_share);
double speedup_without(double share);

/// Sets the share of the run that is lost, and the gain from losing none of it.
void set_cost(Finding& finding, double share);
/// A finding that names no ranks, with its cost set.
Finding job_finding(std::string cause, log::Phase phase, double share);

/// The indices of the ranks that spend about as long in the phase as the one that spends longest.
std::vector<std::size_t> ranks_heavy_in(const Report& report, log::Phase phase);

/// With the phase's cost, the ranks that have it, and the gain from losing all of it.
Finding phase_finding(std::string cause, log::Phase phase, const Evidence& evidence);

/// The most that the host can be costing a job on GPUs. 1 if there are none, or their utilisation is unknown.
double gpu_idle_share(const Evidence& evidence);

/// ": 35% of the run."
std::string share_text(const Finding& finding);
/// " on rank 1: 35% of the run."
std::string cost_text(const Finding& finding);

/// The steps after warm-up that have some of a phase, on the rank that has most of it.
struct Occurrences {
  double count = 0;
  double seconds = 0;
  double longest_s = 0;
  double interval_steps = 0;  ///< From one to the next, on average.
  std::uint64_t first_step = 0;
  double final_share = 0;  ///< Of all its time, how much the last step has beyond the usual.

  /// "It takes 120 ms every 10 steps."
  [[nodiscard]] std::string rhythm_text() const;
};

Occurrences occurrences_of(log::Phase phase, const Evidence& evidence);

/// Work that recurs between steps, and could be done more rarely.
struct PeriodicTask {
  log::Phase phase;  ///< Its name is the cause's.
  double min_share;
  double advised_share;
  std::string_view headline;
  std::string_view verb;
};

/// With advice on the interval, which the caller ends, and the gain from that. A final one is only a note.
std::optional<Finding> periodic_finding(const PeriodicTask& task, const Evidence& evidence);

}  // namespace stepwatch::analysis
