// One timeline for the host and the GPU: each event happens when both have got that far.
//
//   host    | forward | backward |   data   |.......item()......| forward
//   GPU       | forward    |     backward                      |  | forward
//   placed  | forward      |     backward                      |o| forward
//
// So a wait for data counts only as far as it left the GPU idle, and a wait for the GPU goes to the work that
// was waited for.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

/// A `device_reached` event.
struct ReachedMark {
  std::int64_t logged_ns = 0;
  std::uint64_t value = 0;
};

using ReachedMarks = SpillVector<ReachedMark>;

/// Takes one thread's events, in order.
class DevicePlacer {
 public:
  explicit DevicePlacer(const ReachedMarks& reached) : reached_(&reached) {}

  /// The event at its time on the common timeline.
  log::Event place(const log::Event& event) {
    if (event.kind == log::Kind::device_mark) {
      take_mark(event);
    } else {
      device_time_ns_ = std::exchange(next_device_time_ns_, unknown_ns);
    }
    return {.time_ns = std::max(event.time_ns, busy_until_ns_), .kind = event.kind, .value = event.value};
  }

  /// For a stretch of the host's time between the last event and the next.
  [[nodiscard]] Interval place(Interval time) const {
    return {.begin_ns = std::max(time.begin_ns, busy_until_ns_), .end_ns = std::max(time.end_ns, busy_until_ns_)};
  }

  /// When the GPU reached the last event, on the stream of its mark, if it had one.
  [[nodiscard]] std::optional<std::int64_t> device_time_ns() const {
    return device_time_ns_ == unknown_ns ? std::nullopt : std::optional{device_time_ns_};
  }

  /// Whether this is a mark of which a live recording has yet to tell.
  bool awaits(const log::Event& event) { return event.kind == log::Kind::device_mark && find(event) == nullptr; }
  /// For following a live thread in constant memory: drops from `reached`, its own list, what it has passed.
  void forget_passed(ReachedMarks& reached);

 private:
  static constexpr std::int64_t unknown_ns = -1;  ///< Optionals would be copied at every event.

  const ReachedMark* find(const log::Event& mark);
  void take_mark(const log::Event& mark);

  const ReachedMarks* reached_;
  std::size_t position_ = 0;
  std::int64_t busy_until_ns_ = 0;
  std::int64_t next_device_time_ns_ = unknown_ns;
  std::int64_t device_time_ns_ = unknown_ns;
};

/// Moves the host's pauses, which are in order, to the common timeline: one costs nothing while the GPU has work.
/// It takes a pass of its own, because a placed event can lie beyond pauses that the host had yet to make.
void place_pauses(const log::Stream& training, const ReachedMarks& reached, std::span<Interval> pauses);

/// Keeps what is still needed of the host's own times, while the training thread's events are placed.
class HostView {
 public:
  /// Fills in the timeline's `has_device_time` and its times on the device. Its steps must be known.
  explicit HostView(Timeline& timeline) : timeline_(&timeline) {}

  void add(const log::Event& event, const log::Event& placed, const DevicePlacer& placer,
           std::optional<log::Phase> open_phase);
  /// When the host began the first step, and ended each.
  SpillVector<std::int64_t> take_step_bounds();

 private:
  Timeline* timeline_;
  SpillVector<std::int64_t> bounds_;
  std::int64_t previous_ns_ = 0;
};

}  // namespace stepwatch::analysis
