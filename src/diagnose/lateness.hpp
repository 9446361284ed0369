// Which ranks the others wait for, and whether they are always the same.
//
// Only training itself counts here: input and compute. Lateness in another phase is that phase's own cause.
#pragma once

#include <vector>

#include "measure/lockstep.hpp"

namespace stepwatch::analysis {

struct Lateness {
  /// Indices into `Job::ranks`, in order. Empty unless they cost enough for a finding.
  std::vector<std::size_t> stragglers;
  std::size_t worst = 0;
  log::Phase phase = log::Phase::other;  ///< In which the worst is furthest behind.
  double phase_s = 0;                    ///< Its mean there, and that of the ranks that aren't stragglers.
  double peers_phase_s = 0;
  double last_steps = 0;       ///< In which a straggler had the longest work.
  double straggler_share = 0;  ///< Of the run: the gain if they were like the others.

  // Among the other ranks.
  double imbalance_share = 0;  ///< Of the run: the gain if each step's work were shared evenly.
  double uneven_steps = 0;     ///< How many steps of equal loss that amounts to.
  double longest_s = 0;        ///< Means over steps.
  double mean_s = 0;
  log::Phase uneven_phase = log::Phase::other;
  double leader_share = 0;  ///< Of that loss, how much falls to the rank that causes most.
  std::size_t leader = 0;
};

Lateness lateness_of(const Job& job, const Lockstep& lockstep);

}  // namespace stepwatch::analysis
