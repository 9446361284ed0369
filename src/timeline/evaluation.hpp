// Tells evaluation from training. No framework announces it, so it is known only afterwards: by what a
// backward pass followed.
#pragma once

#include <cstdint>
#include <set>
#include <span>

#include "timeline/sampling.hpp"
#include "timeline/work.hpp"

namespace stepwatch::analysis {

class EvaluationClassifier {
 public:
  /// Gives its verdict to all the work since the last backward pass. `ends_in_training` says whether
  /// another backward pass follows it directly.
  void classify(std::span<Work> window, bool ends_in_training);

 private:
  [[nodiscard]] bool is_plain_training(std::span<const Work> window) const;
  void classify_batches(std::span<Work> window, bool ends_in_training) const;

  std::set<std::uint64_t> training_loaders_;
  std::set<std::uint64_t> training_modules_;
  SamplingClassifier sampling_;
};

}  // namespace stepwatch::analysis
