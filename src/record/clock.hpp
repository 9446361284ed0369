// Events carry raw ticks; the drain thread turns them into nanoseconds of the monotonic clock.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "stepwatch/detail/hot_path.hpp"

namespace stepwatch::record {

inline std::int64_t monotonic_ns() {
  return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

enum class TickSource : std::uint8_t { counter, monotonic };

/// The cycle counter if it runs at one rate and agrees between cores. STEPWATCH_CLOCK=monotonic overrides it.
TickSource choose_tick_source();

inline std::uint64_t read_ticks(TickSource source) {
  return source == TickSource::counter ? detail::read_counter() : static_cast<std::uint64_t>(monotonic_ns());
}

/// Zero until a recorder has measured it, and where the counter isn't trusted.
inline constinit std::atomic<double> ns_per_count{0};

/// Times a wait on one thread. With cold caches, the counter takes a fraction of the monotonic clock's time.
class Stopwatch {
 public:
  void start() {
    ns_per_count_ = ns_per_count.load(std::memory_order_relaxed);
    began_ = read();
  }
  [[nodiscard]] std::int64_t elapsed_ns() const {
    const auto ticks = static_cast<std::int64_t>(read() - began_);
    return ns_per_count_ > 0 ? static_cast<std::int64_t>(static_cast<double>(ticks) * ns_per_count_) : ticks;
  }

 private:
  [[nodiscard]] std::uint64_t read() const {
    return read_ticks(ns_per_count_ > 0 ? TickSource::counter : TickSource::monotonic);
  }

  double ns_per_count_ = 0;
  std::uint64_t began_ = 0;
};

/// One moment on both clocks.
struct ClockReading {
  std::uint64_t ticks = 0;
  std::int64_t ns = 0;
};

/// Its `ns` counts from `origin_ns` of the monotonic clock.
ClockReading read_clocks(TickSource source, std::int64_t origin_ns);

struct Calibration {
  ClockReading anchor;
  double ns_per_tick = 1;

  [[nodiscard]] std::int64_t to_ns(std::uint64_t ticks) const {
    const auto since_anchor = static_cast<std::int64_t>(ticks - anchor.ticks);
    return anchor.ns + static_cast<std::int64_t>(static_cast<double>(since_anchor) * ns_per_tick);
  }
};

/// Takes the tick rate from the last second or two, so that it recovers from a suspend or a VM's migration.
class Calibrator {
 public:
  explicit Calibrator(ClockReading first) : older_(first), newer_(first) {}
  Calibration update(ClockReading now);

 private:
  ClockReading older_;
  ClockReading newer_;
  double ns_per_tick_ = 1;
};

}  // namespace stepwatch::record
