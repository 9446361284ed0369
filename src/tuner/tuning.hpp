// The tuner: a search, and what its user should know of the result.
#pragma once

#include <string>
#include <vector>

#include "tuner/bottleneck.hpp"
#include "tuner/history.hpp"
#include "tuner/request.hpp"

namespace stepwatch::tuner {

struct TuningResult {
  TuningRequest request;
  TrialHistory history;
  Setting chosen;
  Diagnosis diagnosis;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  double took_s = 0;
};

/// Throws if not even one trial fits in the budget.
TuningResult tune(const TuningRequest& request, const TrialBackend& backend);

}  // namespace stepwatch::tuner
