// What a training loop does with its loaders and its gradients, over the whole recording.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/spill_vector.hpp"
#include "log/event.hpp"
#include "log/kind_set.hpp"
#include "timeline/reading.hpp"

namespace stepwatch::analysis {

/// Of training batches only.
struct LoopHabits {
  /// Passes over a loader that were left after one batch.
  std::size_t single_batch_passes = 0;
  /// Of the loader that gave most batches: its longest pass, and whether its latest came to its end.
  std::size_t longest_pass = 0;
  bool latest_pass_has_ended = false;

  /// Of the padded tokens, those beyond the longest row of their batch.
  double trimmable_tokens = 0;
  double padded_tokens = 0;

  // Sizes of batches, in tokens or in the elements of the first tensor.
  double first_batch_size = 0;
  double largest_batch_size = 0;
  double earlier_largest_batch_size = 0;
  std::size_t batches_since_largest = 0;
  std::optional<double> samples_a_batch;  ///< The most.
  SpillVector<Reading> input_sizes;       ///< Of some forwards, in elements.
  bool has_given_tokens = false;          ///< The job counted them itself.

  /// How many backward passes usually wait for other ranks from one update to the next.
  std::size_t exchanges_an_update = 0;
  // Backward passes. The most may be before the first update or after the last.
  std::size_t usual_passes_an_update = 0;
  std::size_t max_passes_an_update = 0;
};

class LoopHabitsCollector {
 public:
  /// Takes the training thread's events, in order.
  void add(const log::Event& event, bool is_evaluating) {
    if (exchanging_kinds.contains(event.kind)) {
      add_exchanging(event);
    } else if (!other_kinds.contains(event.kind) && !is_evaluating) {
      add_loading(event);
    }
  }
  [[nodiscard]] LoopHabits finish();

 private:
  static constexpr log::KindSet exchanging_kinds{log::Kind::backward_begin, log::Kind::backward_end,
                                                 log::Kind::phase_begin, log::Kind::phase_end, log::Kind::update_end};
  /// The most frequent of those that are neither.
  static constexpr log::KindSet other_kinds{
      log::Kind::forward_begin,  log::Kind::forward_end, log::Kind::update_begin, log::Kind::wait_running_us,
      log::Kind::wait_queued_us, log::Kind::scope_begin, log::Kind::scope_end,    log::Kind::device_mark};

  struct Passes {
    std::size_t batches = 0;
    std::size_t current = 0;
    bool has_ended = false;
    std::size_t longest = 0;
  };

  void add_loading(const log::Event& event);
  void add_exchanging(const log::Event& event);

  LoopHabits habits_;
  std::map<std::uint64_t, Passes> loaders_;
  Passes* loader_ = nullptr;
  const Passes* begun_last_ = nullptr;
  double tokens_ = 0;  ///< Of the batch that is being fetched.

  std::size_t passes_ = 0;  ///< Since the last update.
  std::map<std::size_t, std::size_t> updates_by_passes_;
  bool is_in_backward_ = false;
  std::int64_t wait_begin_ns_ = 0;
  std::vector<std::int64_t> waits_ns_;                ///< Of each backward pass since the last update.
  std::map<std::size_t, std::size_t> update_counts_;  ///< By their number of exchanges.
};

}  // namespace stepwatch::analysis
