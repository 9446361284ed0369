// Which steps are traced closely. They go by their count alone, so ranks agree without a word; or each would make the
// others wait in turn.
#pragma once

#include <bit>
#include <cstdint>

#include "log/step_detector.hpp"

namespace stepwatch::session {

/// Set to 0, it leaves only the sampling.
inline constexpr const char* detail_variable = "STEPWATCH_DETAIL";

class TraceSchedule {
 public:
  /// Each returns whether a step is over now, as far as the steps before it can tell.
  bool note_update(std::uint64_t optimizer);
  /// For `step` and `presumed_step`.
  bool note(log::Kind kind, std::uint64_t value);

  void note_batch() { detector_.note_batch(); }
  void note_new_optimizer() { detector_.add(log::Kind::optimizer_made, 0); }

  [[nodiscard]] std::uint64_t steps() const { return steps_; }
  /// Whether the next step's turn has come.
  [[nodiscard]] bool is_due() const { return steps_ + 1 >= next_; }
  /// Moves on to the next turn. Returns what tracing may add to this step, or zero if it should be left out.
  std::int64_t take_turn(std::int64_t now_ns);
  /// Whether the trace whose turn was just taken has its graph surveyed too.
  [[nodiscard]] bool is_survey_due() const { return std::has_single_bit(traces_ + 1); }
  void note_cost(std::int64_t added_ns, bool was_given_up);

 private:
  log::StepDetector detector_;
  std::uint64_t steps_ = 0;
  std::size_t usual_updates_ = 1;
  bool is_step_over_ = false;
  std::uint64_t next_ = 7;

  std::uint64_t traces_ = 0;
  std::int64_t first_turn_ns_ = 0;
  std::int64_t spent_ns_ = 0;
  std::int64_t expected_ns_ = 0;
};

}  // namespace stepwatch::session
