#include "session/detail/schedule.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace stepwatch::session {
namespace {

/// All tracing may add 1% to a run, or 0.2 s. These leave room for what it can't measure of itself.
constexpr double allowed_share = 0.006;
constexpr std::int64_t allowed_anyway_ns = 120'000'000;

/// Half as far again, so that the latest is never old, and a million steps have under 30. Jobs log and save at round
/// numbers, and those steps and the ones after them are unlike the rest. Jobs also take two or three tasks in turn, and
/// each must be seen.
std::uint64_t turn_after(std::uint64_t step) {
  std::uint64_t gap = step / 2;
  while (std::gcd(gap, 6) != 1 || (step + gap) % 5 < 2) ++gap;
  return step + gap;
}

}  // namespace

[[gnu::hot]] bool TraceSchedule::note_update(std::uint64_t optimizer) {
  detector_.add(log::Kind::update_begin, optimizer);
  return note(log::Kind::update_end, static_cast<std::uint64_t>(log::Outcome::returned));
}

[[gnu::hot]] bool TraceSchedule::note(log::Kind kind, std::uint64_t value) {
  const std::size_t updates_before = detector_.updates_in_last_step();
  const auto end = detector_.add(kind, value);
  if (!end) return false;
  if (!end->extends_last) {
    steps_ = end->replaces_detected ? 1 : steps_ + 1;
    usual_updates_ = updates_before;
    is_step_over_ = false;
  }
  // An update beyond the usual ones, as of a generator in every fifth step, would end a trace that had just begun.
  const bool is_over = kind != log::Kind::update_end || detector_.updates_in_last_step() >= usual_updates_;
  return is_over && !std::exchange(is_step_over_, true);
}

std::int64_t TraceSchedule::take_turn(std::int64_t now_ns) {
  while (is_due()) next_ = turn_after(next_);
  if (first_turn_ns_ == 0) first_turn_ns_ = now_ns;
  const auto earned_ns = static_cast<std::int64_t>(allowed_share * static_cast<double>(now_ns - first_turn_ns_));
  const std::int64_t left_ns = std::max(earned_ns, allowed_anyway_ns) - spent_ns_;
  // With room to spare, since a step that is given up costs as much and tells nothing.
  return left_ns > expected_ns_ + (expected_ns_ / 2) ? left_ns : 0;
}

void TraceSchedule::note_cost(std::int64_t added_ns, bool was_given_up) {
  ++traces_;
  spent_ns_ += added_ns;
  expected_ns_ = was_given_up ? 2 * added_ns : added_ns;
}

}  // namespace stepwatch::session
