// Ranks that wait for each other, compared step by step. Only lengths are compared, so hosts' clocks needn't agree.
//
// A rank's *work* in a step is all but its waiting for the others. The step takes as long as the longest work, so a
// change gains only what it takes off that.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "job/alignment.hpp"

namespace stepwatch::analysis {

using PhaseSeconds = std::array<double, log::phase_count>;

/// The steps after warm-up that the ranks took together, between two restarts. One that some rank lost is left out.
struct AttemptSteps {
  std::size_t number = 0;  ///< Of the restarts before it.
  std::vector<Member> members;
  Alignment alignment;
  /// The steps' indices in every member's timeline, unless there are `places`. Use `index`.
  std::size_t first = 0;
  std::size_t end = 0;
  SpillVector<std::size_t> places;  ///< Of each step, if the alignment isn't by position.
  /// Empty if some rank was seen to wait. Otherwise the waiting is taken to be in the backward passes, and this is the
  /// shortest one of each step.
  SpillVector<float> shortest_backward_s;
  // For each step, over the ranks.
  SpillVector<float> longest_work_s;
  SpillVector<float> shortest_wait_s;
  SpillVector<std::uint32_t> longest_worker;  ///< Among the `members`.

  [[nodiscard]] std::size_t size() const { return end - first; }
  [[nodiscard]] std::size_t place(std::size_t step) const { return places.empty() ? first + step : places[step]; }
  /// Nothing if the one at that place isn't among them.
  [[nodiscard]] std::optional<std::size_t> step_at(std::size_t place) const;
  /// The step's index in that member's timeline.
  [[nodiscard]] std::size_t index(const Member& member, std::size_t step) const {
    return places.empty() ? first + step : alignment.index(member, places[step]).value_or(0);
  }
  /// The shortest of the ranks' lengths would miss a stall after the step's last collective, and the longest would
  /// count that stall again in the next step of those who wait.
  [[nodiscard]] float length_s(std::size_t step) const { return longest_work_s[step] + shortest_wait_s[step]; }
  /// The one that the others waited for.
  [[nodiscard]] const Member& last_in(std::size_t step) const { return members[longest_worker[step]]; }

  /// A step's phases, with all its waiting as `communication`, and without what tracing added.
  [[nodiscard]] std::array<float, log::phase_count> phases(const Member& member, std::size_t step) const {
    auto phase_s = member.process->timeline.untraced_phases(index(member, step));
    if (shortest_backward_s.empty()) return phase_s;
    float& backward_s = phase_s[index_of(log::Phase::backward)];
    phase_s[index_of(log::Phase::communication)] += backward_s - shortest_backward_s[step];
    backward_s = shortest_backward_s[step];
    return phase_s;
  }
};

inline float work_of(const std::array<float, log::phase_count>& phase_s) {
  float sum = 0;
  for (const float seconds : phase_s) sum += seconds;
  return sum - phase_s[index_of(log::Phase::communication)];
}

/// What compares ranks step by step takes so many steps of one rank after another. What it keeps for each step then
/// stays small, and each rank's are read in one stretch.
inline constexpr std::size_t steps_a_block = 2048;

struct Lockstep {
  std::vector<AttemptSteps> attempts;
  double seconds = 0;  ///< The mean over ranks.
  double steps = 0;
  /// The share of that time that the job would gain if no rank had the phase. On one rank, the phase's share.
  PhaseSeconds cost{};
  double shared_work_s = 0;      ///< What would be saved if each step's work were spread evenly over the ranks.
  double common_wait_share = 0;  ///< In which even the last rank to arrive was waiting.
};

Lockstep lockstep_of(const Job& job);

}  // namespace stepwatch::analysis
