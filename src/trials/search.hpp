// Which trials to run, and which changes to keep.
//
// Each candidate runs once. Those that look quicker run again until that is clear or no longer looks so, and those that
// are clear run together. The baseline runs after every second trial, or sooner.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "trials/candidate.hpp"

namespace stepwatch::trials {

struct TrialRunner {
  /// It gives up after so many seconds.
  std::function<Trial(const Changes& changes, double limit_s)> run;
  std::function<double()> seconds_left;
};

struct SearchResult {
  std::vector<Candidate> candidates;  ///< In the order of their first trials.
  std::optional<Candidate> together;  ///< Of those that clearly help, if there are several.
  std::vector<Changes> kept;          ///< Those of some candidates.
  std::vector<Changes> untried;       ///< For want of time.
  std::size_t disturbed_trials = 0;
  bool lacked_time = false;

  [[nodiscard]] bool keeps(const Candidate& candidate) const { return std::ranges::count(kept, candidate.changes) > 0; }
  /// All that is kept, as it was measured. Null if nothing is.
  [[nodiscard]] const Candidate* best() const;
};

/// `baseline` was measured, and has no changes.
SearchResult search(Trial baseline, const TrialRunner& runner);

}  // namespace stepwatch::trials
