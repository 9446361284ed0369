// What a log can say. The numbers are part of the file format (docs/reference/log-format.md): add, but never renumber.
#pragma once

#include <cstdint>

#include "log/phases.hpp"

namespace stepwatch::log {

/// Each comment gives the event's value. An end's number is its begin's plus one.
enum class Kind : std::uint8_t {
  scope_begin = 1,  // name
  scope_end = 2,
  phase_begin = 3,  // Phase
  phase_end = 4,

  // What the framework did. The analysis derives steps and evaluation from these. An end holds an Outcome.
  iter_begin = 5,  // loader
  iter_end = 6,
  fetch_begin = 7,  // loader
  fetch_end = 8,
  forward_begin = 9,  // forward_value()
  forward_end = 10,
  backward_begin = 11,
  backward_end = 12,
  update_begin = 13,  // optimizer
  update_end = 14,

  // Details of the iter, fetch or `data` phase that is about to end.
  loader_workers = 15,
  loader_batch_size = 16,
  loader_started_workers = 17,  // 1 if this iter() started them, 0 if they were running
  batch_samples = 18,           // the leading dimension of the batch's first tensor
  batch_nominal_samples = 19,   // the loader's batch size, for a batch without tensors
  batch_tokens = 20,
  batch_unpadded_tokens = 21,
  wait_running_us = 22,  // whoever made the batch was on a core for this much of the wait
  wait_queued_us = 23,   // and was waiting for a core for this much

  // An explicit step(), with its details before it.
  step_samples = 24,
  step_tokens = 25,
  step_index = 26,
  step = 27,

  gc_pause = 28,      // nanoseconds, ending now
  thread_start = 29,  // the thread's id
  gap = 30,           // steps or phases were lost just before this
  dropped = 31,       // events lost since the last count

  timer_begin = 32,  // name
  timer_end = 33,
  optimizer_made = 34,  // optimizer_made_value(), or 0 if nothing is known of it

  device_mark = 35,     // its number: a CUDA event was queued, for the event that follows
  device_reached = 36,  // reached_value()
  gauge = 37,           // gauge_value(), in gauges.hpp
  site_sample = 38,     // an earlier form of stack_sample, taken only outside the hooked phases
  phase_raised = 39,    // Phase: it is about to end by an exception, for which a phase_end has no room

  // More about a probed fetch, if a worker made its batch.
  receiver_running_us = 40,  // the fetching thread's part of wait_running_us
  receiver_queued_us = 41,   // and of wait_queued_us
  wait_worker = 42,          // the worker's process id
  worker_busy_us = 43,       // it has been on a core, or waiting for one, for this long since it started

  // A call that only starts a collective, or has a stream wait for one. It is no phase: the host's time in it is work.
  launch_begin = 44,
  launch_end = 45,

  stack_sample = 46,  // StackSample::value(), in site.hpp
  traced = 47,        // the N of `trace.N`: the step that is under way is traced closely

  // More about the batch of a fetch that is about to end.
  batch_trimmed_tokens = 48,  // if it were only as wide as its longest row; left out if it is
  batch_record_size = 49,     // its tokens or its first tensor's elements, if the loader never gave as many

  input_size = 50,  // the elements of the forward's first tensor, now and then
  cell_begin = 51,  // an interactive session runs its next cell or statement

  collective = 52,     // Collective::value(), in collective.hpp: the waits that follow are for it
  micro_batch = 53,    // MicroBatch::value(): a pipeline's stage begins a pass
  presumed_step = 54,  // Presumption: a backward pass has ended in a process that has no optimizer
  model_input = 55,    // ModelInput::value(), in model_input.hpp, of the forward that is about to end
  generated = 56,      // Generated::value(), of the `generation` phase that a hook is about to end
  steps_at_once = 57,  // how many steps the next end of one stands for
  // 58 and 59 are short forms, in format.hpp.
};

/// Weakest first: `torch.autograd.grad`, and `backward`.
enum class Presumption : std::uint8_t { gradient, backward };

/// One stage's pass over one micro-batch. Every stage takes them in the same order, which so stands for their numbers.
struct MicroBatch {
  enum class Pass : std::uint8_t { forward, backward, weights /* the part of a backward pass that was put off */ };

  Pass pass = Pass::forward;
  std::uint16_t stage = 0;  ///< Along the whole model. A rank may have several.

  [[nodiscard]] constexpr std::uint64_t value() const {
    return (std::uint64_t{stage} << 2U) | static_cast<std::uint64_t>(pass);
  }
  static constexpr MicroBatch of_value(std::uint64_t value) {
    return {.pass = std::min(static_cast<Pass>(value & 3U), Pass::weights),
            .stage = static_cast<std::uint16_t>(value >> 2U)};
  }
};

enum class Outcome : std::uint8_t { returned, raised, exhausted /* a fetch at the end of a pass */ };

inline constexpr std::uint64_t forward_has_grad = 1;
inline constexpr std::uint64_t forward_in_training_mode = 2;
inline constexpr unsigned forward_module_shift = 2;

constexpr std::uint64_t forward_value(std::uint64_t module, bool has_grad, bool training) {
  return (module << forward_module_shift) | (has_grad ? forward_has_grad : 0) |
         (training ? forward_in_training_mode : 0);
}

inline constexpr std::uint64_t optimizer_has_trained_model = 1;

constexpr std::uint64_t optimizer_made_value(std::uint64_t optimizer, bool has_trained_model) {
  return (optimizer << 1U) | (has_trained_model ? optimizer_has_trained_model : 0);
}

/// Marks are numbered in turn, modulo a number that is far beyond how many can be waiting.
inline constexpr unsigned mark_number_bits = 13;
inline constexpr std::uint64_t mark_number_mask = (1U << mark_number_bits) - 1;

inline constexpr std::uint64_t never_reached = 0;  ///< Instead of the microseconds.

/// The number after that in the value of a `device_mark` or a `device_reached`.
constexpr std::uint64_t next_mark(std::uint64_t value) { return (value + 1) & mark_number_mask; }

constexpr std::uint64_t reached_value(std::uint64_t mark, std::uint64_t microseconds_ago) {
  return (microseconds_ago << mark_number_bits) | (mark & mark_number_mask);
}

struct Event {
  std::int64_t time_ns;  ///< Since the log's origin.
  Kind kind;
  std::uint64_t value = 0;

  friend bool operator==(const Event&, const Event&) = default;
};

}  // namespace stepwatch::log
