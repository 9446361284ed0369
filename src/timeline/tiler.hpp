// Gives every nanosecond of every step to exactly one phase.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "log/kind_set.hpp"
#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

class Tiler {
 public:
  /// Fills in the phases of `steps`. The intervals are sorted, and override the thread's own events.
  /// Breaks go to no phase.
  Tiler(std::int64_t begin_ns, std::span<Step> steps, std::span<const Interval> evaluations,
        std::span<const Interval> gc_pauses, std::span<const Interval> breaks = {},
        std::span<const Interval> generations = {});

  /// Takes the training thread's events, in order.
  void add(const log::Event& event) {
    if (kinds.contains(event.kind)) take(event);
  }
  void advance_to(std::int64_t time_ns);

  /// Whether the time just before the last event was evaluation.
  [[nodiscard]] bool is_evaluating() const { return was_evaluating_; }
  /// The phase that got the time just before now.
  [[nodiscard]] log::Phase latest_tile() const { return latest_tile_; }
  [[nodiscard]] bool is_in_break() const { return is_in_break_; }
  [[nodiscard]] std::size_t steps_left() const { return steps_.size(); }
  /// The innermost, if any is open.
  [[nodiscard]] std::optional<log::Phase> open_phase() const {
    return open_.empty() ? std::nullopt : std::optional{open_.back()};
  }
  /// The phase that is open, or else the one that an exception left, if nothing has begun since.
  [[nodiscard]] log::Phase last_phase() const { return open_phase().value_or(raised_in_); }

  /// If set, it is called with each stretch of time that goes to a phase other than `other`.
  std::function<void(log::Phase, Interval)> on_tile;

 private:
  static constexpr log::KindSet kinds = log::edge_kinds | log::KindSet{log::Kind::phase_raised, log::Kind::gap};

  void take(const log::Event& event);
  void tile_until(std::int64_t time_ns);
  bool close(log::Phase phase);
  void look_ahead();
  void end_step();
  void begin_tile(log::Phase phase);
  [[nodiscard]] log::Phase owner(bool evaluating) const;

  std::int64_t now_ns_;
  std::int64_t next_change_ns_;  ///< Of the step, or of one of these:
  bool is_paused_ = false;
  bool is_in_evaluation_ = false;
  bool is_in_break_ = false;
  bool is_in_generation_ = false;
  std::span<Step> steps_;
  std::span<const Interval> evaluations_;
  std::span<const Interval> gc_pauses_;
  std::span<const Interval> breaks_;
  std::span<const Interval> generations_;
  std::array<std::int64_t, log::phase_count> step_ns_{};

  log::Phase latest_tile_ = log::Phase::other;
  log::Phase tile_phase_ = log::Phase::other;
  std::int64_t tile_begin_ns_ = 0;

  std::vector<log::Phase> open_;
  int open_evaluations_ = 0;
  bool was_evaluating_ = false;
  log::Phase raised_in_ = log::Phase::other;
};

}  // namespace stepwatch::analysis
