#include "session/watchdog/stall_clock.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "record/environment.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::session {
namespace {

/// Stacks are saved early and silently, since a timeout or a user may end the job long before we would call it hung.
constexpr Seconds min_stall{1};
constexpr double stall_ratio = 3;

/// To the longest step so far, with its checkpoint or evaluation: storage can be several times slower on a bad day.
constexpr double hang_ratio = 5;
/// A warning comes after this much of a timeout.
constexpr double timeout_share = 0.8;
/// By default NCCL gives up after ten minutes.
constexpr Seconds min_hang_in_wait{timeout_share * 10 * 60};
/// For what may come for the first time late in a run, or after its last step.
constexpr Seconds min_hang_in_rare_phase{30 * 60};

}  // namespace

Seconds parse_hang_limit(std::string_view name, std::string_view text) {
  const double seconds = parse_number<double>(text).value_or(0);
  if (seconds <= 0) {
    throw Error(std::string{name} + " is " + in_quotes(text) + "; give a number of seconds above zero");
  }
  return Seconds{seconds};
}

HangSettings hang_settings() {
  const std::string limit = record::environment(hang_after_variable);
  const std::string kills = record::environment(kill_on_hang_variable);
  if (!kills.empty() && kills != "0" && kills != "1") {
    throw Error(std::string{kill_on_hang_variable} + " is " + in_quotes(kills) + "; give 1 or 0");
  }
  return {.limit = limit.empty() ? std::nullopt : std::optional{parse_hang_limit(hang_after_variable, limit)},
          .kills = kills == "1"};
}

void StallClock::advance(Seconds elapsed) {
  since_step_ += elapsed;
  since_edge_ += elapsed;
}

void StallClock::note_edge() {
  longest_between_edges_ = std::max(longest_between_edges_, std::exchange(since_edge_, {}));
}

void StallClock::note_step() {
  if (!has_stepped_) longest_in_first_step_ = longest_between_edges_;
  if (std::exchange(has_stepped_, true)) {
    longest_step_ = std::max(longest_step_, since_step_);
    usual_step_ = std::min(std::exchange(last_step_, since_step_), since_step_);
  }
  restart();
}

void StallClock::restart() { since_step_ = since_edge_ = longest_between_edges_ = {}; }

bool StallClock::is_stalled() const {
  return since_edge_ >= min_stall && since_edge_ > longest_between_edges_ && since_step_ > stall_ratio * usual_step_;
}

bool StallClock::is_overdue(log::Phase phase, bool may_wait, std::optional<Seconds> timeout) const {
  if (limit_) return since_step_ >= *limit_;
  Seconds patience = has_stepped_ ? min_hang : min_hang_in_wait;
  if (phase == log::Phase::data) patience = std::clamp(2 * longest_in_first_step_, patience, min_hang_in_rare_phase);
  if (!is_training(phase)) patience = min_hang_in_rare_phase;
  if (may_wait) patience = min_hang_in_wait;
  if (may_wait && timeout && since_edge_ >= timeout_share * *timeout) return true;
  return since_edge_ >= std::max(patience, hang_ratio * longest_step_);
}

bool StallClock::is_past_hope(bool may_wait) const {
  return limit_ || !may_wait || since_edge_ >= min_hang_in_rare_phase;
}

}  // namespace stepwatch::session
