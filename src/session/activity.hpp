// Turns the calls that a framework's hooks report into events, by the rules of activity_rules.hpp.
#pragma once

#include <cstdint>
#include <optional>

#include "log/collective.hpp"
#include "session/activity_rules.hpp"
#include "stepwatch/detail/hot_path.hpp"

namespace stepwatch::session {

/// This thread's, as `bits`. Only `begin` and the ends change it.
STEPWATCH_DETAIL_FAST_TLS inline constinit thread_local unsigned open_activities = 0;

/// False if the activity is part of one that is open on this thread, or if nothing is being recorded.
bool is_wanted(Activity activity) noexcept;

/// Only for an activity that is wanted. `value` is that of its event.
void begin(Activity activity, std::uint64_t value) noexcept;
void end(Activity activity, log::Outcome outcome) noexcept;

/// Just before the `launch` or `communication` that it is about, or within one.
void note_collective(const log::Collective& collective) noexcept;

/// After a backward pass, in a process that has no optimizer.
void end_presumed_step(log::Presumption presumption) noexcept;

/// The communication in which a backward pass ends. It begins on whichever thread finishes the pass's work, and
/// ends on the one that asked for the pass. It is a `communication` or a `launch`.
void begin_final_wait(Activity activity) noexcept;
void end_final_wait(Activity activity, log::Outcome outcome) noexcept;

/// Within an `iter`.
void describe_loader(std::uint64_t workers, bool started_workers, std::optional<std::uint64_t> batch_size) noexcept;

struct Batch {
  std::optional<std::uint64_t> samples;
  std::optional<std::uint64_t> nominal_samples;  ///< The loader's batch size.
  std::optional<std::uint64_t> tokens;
  std::optional<std::uint64_t> unpadded_tokens;
  // As their events are.
  std::optional<std::uint64_t> trimmed_tokens;
  std::optional<std::uint64_t> record_size;
};

/// Ends a `fetch` that returned, and with it the thread's wait (wait_probe.hpp).
void end_fetch(const Batch& batch) noexcept;

/// Collections don't overlap, and stop every thread.
void begin_gc() noexcept;
void end_gc() noexcept;

/// A forked child inherits the activities that were open in its parent, and will never end them.
void forget_open_activities() noexcept;

}  // namespace stepwatch::session
