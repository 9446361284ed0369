// When a process that ends no step is worth a look, and when it hangs. Time is passed in.
#pragma once

#include <chrono>
#include <optional>

#include "log/phases.hpp"

namespace stepwatch::session {

using Seconds = std::chrono::duration<double>;

inline constexpr const char* hang_after_variable = "STEPWATCH_HANG_AFTER";
inline constexpr const char* kill_on_hang_variable = "STEPWATCH_KILL_ON_HANG";

/// The least that is taken for a hang by default: no batch, forward or update that is quick otherwise takes this long.
inline constexpr Seconds min_hang{60};
/// Between a hang and the kill, so that the other ranks have saved their stacks too.
inline constexpr Seconds grace_before_kill{2};

struct HangSettings {
  std::optional<Seconds> limit;  ///< Without one, it is judged from the run.
  bool kills = false;
};

/// `name` is the option or variable that `text` came from. Throws Error.
Seconds parse_hang_limit(std::string_view name, std::string_view text);
/// From the environment. Throws Error.
HangSettings hang_settings();

class StallClock {
 public:
  explicit StallClock(std::optional<Seconds> limit) : limit_(limit) {}

  void advance(Seconds elapsed);
  /// A phase began or ended.
  void note_edge();
  void note_step();
  /// Forgets the time since the last step, which was not the job's to spend.
  void restart();

  [[nodiscard]] std::optional<Seconds> limit() const { return limit_; }
  [[nodiscard]] Seconds since_step() const { return since_step_; }
  [[nodiscard]] Seconds since_edge() const { return since_edge_; }

  /// Whether the time since the last edge is unusual, and the longest of this step.
  [[nodiscard]] bool is_stalled() const;
  /// A process that `may_wait` for other ranks can't know what they are busy with, but speaks before the `timeout` at
  /// which its collectives would end it.
  [[nodiscard]] bool is_overdue(log::Phase phase, bool may_wait, std::optional<Seconds> timeout = {}) const;
  /// For a process that is overdue. By default one that waits outlasts the checkpoint or evaluation that it may be
  /// waiting for.
  [[nodiscard]] bool is_past_hope(bool may_wait) const;

 private:
  std::optional<Seconds> limit_;
  Seconds since_step_{};
  Seconds since_edge_{};
  Seconds longest_between_edges_{};  ///< Of this step.
  bool has_stepped_ = false;
  Seconds longest_in_first_step_{};  ///< Between two edges. It may be a loader's start, which each epoch repeats.
  // The first step is left out of these: it holds the start-up.
  Seconds longest_step_{};
  Seconds last_step_{};
  Seconds usual_step_{};
};

}  // namespace stepwatch::session
