// One call of a loader or a model, as the search for steps sees it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "log/model_input.hpp"
#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

/// Sums over the calls of `generate()`, or over a loop. Zero if unknown.
struct Sampled {
  std::uint64_t rows = 0;
  std::uint64_t tokens = 0;  ///< With those of the prompts.
  std::uint64_t new_tokens = 0;
  std::uint32_t longest = 0;  ///< Of the rows.

  void add(const log::Generated& generated) {
    rows += generated.rows;
    tokens += std::uint64_t{generated.rows} * (generated.prompt_width + generated.new_width);
    new_tokens += std::uint64_t{generated.rows} * generated.new_width;
    longest = std::max(longest, generated.prompt_width + generated.new_width);
  }
};

struct Work {
  enum class Type : std::uint8_t { iter, batch, exhausted, forward };
  /// A whole `generation` phase counts as one forward. That of a hook may yet prove to be evaluation.
  enum class Span : std::uint8_t { call, hooked_generation, declared_generation };

  Type type = Type::forward;
  Span span = Span::call;
  std::uint64_t source = 0;  ///< The loader or module.
  Interval time;
  Counts counts;  ///< Of a batch.
  SampleSource sample_source = SampleSource::none;

  // Of a forward.
  log::ModelInput input;  ///< Without rows if unknown.
  Sampled sampled;
  bool has_grad = false;
  bool is_learning = false;         ///< With gradients, in training mode.
  bool is_eval_mode = false;        ///< With neither.
  bool begins_micro_batch = false;  ///< It is the first since a backward pass, or since a pipeline said so.

  // The verdict.
  bool is_evaluation = false;
  bool is_generation = false;
};

}  // namespace stepwatch::analysis
