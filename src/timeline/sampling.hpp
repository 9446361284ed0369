// Finds where a model is sampled from, and tells rollouts, which training learns from, from samples to look at.
#pragma once

#include <span>

#include "timeline/work.hpp"

namespace stepwatch::analysis {

class SamplingClassifier {
 public:
  /// For the work since the last backward pass, once the rest has its verdict. Rollouts become generation, and other
  /// sampling evaluation. The first forward of a sampling loop gets what the loop `sampled`.
  void classify(std::span<Work> window, bool ends_in_training);

 private:
  bool has_trained_ = false;
  bool has_rollouts_ = false;
};

}  // namespace stepwatch::analysis
