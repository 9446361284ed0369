// Finds the cheapest DataLoader setting that is about as fast as the best, in few trials.
//
// It climbs through worker counts until they stop paying, tries a deeper queue, and then takes resources away for as
// long as the rate holds. The finalists run again, so that neither luck nor a warmed cache decides.
#pragma once

#include <optional>

#include "tuner/trial_runner.hpp"

namespace stepwatch::tuner {

struct SearchResult {
  Setting setting;
  bool is_noisy = false;  ///< Two trials of one setting differed widely.
};

/// Nothing if no trial gave a rate.
std::optional<SearchResult> search(const TuningRequest& request, TrialRunner& runner);

}  // namespace stepwatch::tuner
