// One timer's state.
//
// Starting and stopping only read the cycle counter, once for the timer and the log together. Ticks become
// seconds when someone asks, at the rate that the counter has kept since the last time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "probes/nsight/nvtx_range.hpp"
#include "record/clock.hpp"
#include "stepwatch/timers.hpp"

namespace stepwatch::timing {

class Stopwatch {
 public:
  Stopwatch(std::string_view name, bool strict);
  ~Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_running() const { return is_running_; }

  /// These two do nothing, and say so, if the timer is in that state already.
  bool try_start() noexcept {
    if (is_running_) return false;
    is_running_ = true;
    started_ticks_ = mark(0);
    return true;
  }
  bool try_stop() noexcept {
    if (!is_running_) return false;
    is_running_ = false;
    count_until(mark(1));
    return true;
  }

  /// These two warn once instead or, if strict, throw Error.
  void start();
  void stop();

  /// Just before a start: an NVTX range until the timer stops. Nothing if it is running, or gets a range anyway.
  void open_range() noexcept;

  void reset() noexcept;
  Seconds elapsed(bool reset) noexcept;
  Seconds active_time() noexcept;

  /// Throws Error unless `time` is finite and not negative.
  void set_elapsed(Seconds time);
  void set_active_time(Seconds time) noexcept;
  /// A reset for an `elapsed` that was read a while ago: what has been counted since is kept.
  void deduct(Seconds time) noexcept;

 private:
  /// Records the begin (0) or the end (1), and returns its time. This is detail::emit, but for that.
  std::uint64_t mark(std::uint64_t edge) noexcept {
    detail::Cursor& cursor = *detail::thread_cursor;
    const std::uint64_t head = cursor.head.load(std::memory_order_relaxed);
    if (head >= cursor.limit.load(std::memory_order_relaxed) || !is_plain_) return mark_slowly(edge);
    const std::uint64_t ticks = detail::read_counter();
    cursor.records[head & cursor.mask] = {.ticks = ticks, .word = begin_word_ + edge};
    cursor.head.store(head + 1, std::memory_order_release);
    return ticks;
  }
  std::uint64_t mark_slowly(std::uint64_t edge) noexcept;
  [[nodiscard]] bool can_be_plain() const noexcept;

  /// At least one tick, so that a timer that ran is never taken for one that didn't.
  void count_until(std::uint64_t ticks) noexcept {
    unsettled_ticks_ += std::max<std::int64_t>(static_cast<std::int64_t>(ticks - started_ticks_), 1);
  }
  void settle() noexcept;
  void complain(std::string_view problem);

  std::uint64_t begin_word_;
  std::uint64_t started_ticks_ = 0;
  std::int64_t unsettled_ticks_ = 0;
  record::TickSource source_;
  bool is_plain_;  ///< It reads the counter, isn't `data`, whose waits are probed, and has no range to close.
  bool is_running_ = false;
  bool is_strict_;
  bool has_warned_ = false;
  record::ClockReading settled_at_;
  Seconds elapsed_{};
  Seconds active_{};
  std::string name_;
  std::optional<probes::NvtxRange> range_;
};

/// What a timer above its group's level says when it is asked for a time.
[[noreturn]] void refuse_dummy_reading();

}  // namespace stepwatch::timing
