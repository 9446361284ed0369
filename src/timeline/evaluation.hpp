// Tells evaluation from training. No framework announces it, so it is known only afterwards: by what a
// backward pass followed.
#pragma once

#include <cstdint>
#include <set>
#include <span>

#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

/// One call of a loader or a model.
struct Work {
  enum class Type : std::uint8_t { iter, batch, exhausted, forward };

  Type type = Type::forward;
  std::uint64_t source = 0;  ///< The loader or module.
  Interval time;
  Counts counts;  ///< Of a batch.
  SampleSource sample_source = SampleSource::none;
  bool has_grad = false;       ///< Of a forward.
  bool is_learning = false;    ///< With gradients, in training mode.
  bool is_eval_mode = false;   ///< With neither.
  bool is_evaluation = false;  ///< The verdict.
};

class EvaluationClassifier {
 public:
  /// Sets `is_evaluation` on all the work since the last backward pass. `ends_in_training` says whether
  /// another backward pass follows it directly.
  void classify(std::span<Work> window, bool ends_in_training);

 private:
  void classify_batches(std::span<Work> window, bool ends_in_training) const;

  std::set<std::uint64_t> training_loaders_;
  std::set<std::uint64_t> training_modules_;
};

}  // namespace stepwatch::analysis
