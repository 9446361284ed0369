// One rank's end brings down the rest: their collectives fail, or the launcher kills them. So the question is whose
// end was its own.
#include <algorithm>
#include <csignal>
#include <limits>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/failures.hpp"
#include "diagnose/out_of_memory.hpp"

namespace stepwatch::analysis {
namespace {

/// A killed process's last sign of life is up to 0.1 s old, and ranks end a step at slightly different moments.
constexpr double simultaneous_s = 0.15;

/// Tells when ranks ended, from the end of a step that all of them took. No two clocks have to agree for that.
class CommonClock {
 public:
  explicit CommonClock(const AttemptEnd& attempt) {
    for (const ExitState& exit : attempt.exits) steps_ = std::min(steps_, exit.timeline->steps.size());
  }

  [[nodiscard]] double end_s(const ExitState* exit) const {
    return to_seconds(exit->timeline->end_ns - exit->timeline->begin_ns(steps_));
  }

  /// Those that can't be told from the very first.
  [[nodiscard]] Exits earliest(Exits exits) const {
    if (exits.empty()) return exits;
    const double first_s = end_s(first(exits));
    std::erase_if(exits, [&](const ExitState* exit) { return end_s(exit) > first_s + simultaneous_s; });
    return exits;
  }

  [[nodiscard]] const ExitState* first(const Exits& exits) const {
    return std::ranges::min(exits, {}, [this](const ExitState* exit) { return end_s(exit); });
  }

 private:
  std::size_t steps_ = std::numeric_limits<std::size_t>::max();
};

bool was_told_to_stop(const AttemptEnd& attempt) {
  return std::ranges::any_of(attempt.launchers,
                             [](const Timeline* launcher) { return launcher->properties.was_told_to_stop; });
}

/// Exceptions and faults. A bug may strike several ranks at once, but one that fails elsewhere only followed.
Exits failed_from_within(const AttemptEnd& attempt, const CommonClock& clock) {
  Exits exits = exits_where(
      attempt, [](auto& exit) { return exit.reason == ExitReason::raised || exit.reason == ExitReason::faulted; });
  if (exits.empty()) return exits;
  const auto place_of = [](const ExitState* exit) {
    return exit->traceback ? exit->traceback->where : exit->description();
  };
  const std::string place = place_of(clock.first(exits));
  std::erase_if(exits, [&](const ExitState* exit) { return place_of(exit) != place; });
  return exits;
}

/// Exit statuses and kills are a rank's own doing only if nothing came before them.
Exits died_first(const AttemptEnd& attempt, const CommonClock& clock) {
  const bool ended_well = attempt.is_last && attempt.job.status == log::Status::finished;
  const bool ignores_unknown = was_told_to_stop(attempt) || ended_well;
  const bool is_hang = causes::hang.find_failure(attempt).has_value();
  Exits exits = clock.earliest(exits_where(attempt, [](auto& exit) {
    return exit.is_dead() && exit.reason != ExitReason::finished && exit.reason != ExitReason::lost_peer;
  }));
  std::erase_if(exits, [&](const ExitState* exit) {
    if (ended_well && exit->signal == SIGKILL) return true;  // As a driver ends its idle workers.
    if (exit->reason == ExitReason::unknown) return ignores_unknown || is_hang;
    return exit->reason != ExitReason::aborted ||
           (is_hang && (exit->was_stopped || exit->is_overdue || exit->stalled_s() > 0));
  });
  if (std::ranges::any_of(exits, [](auto* exit) { return exit->reason == ExitReason::aborted; })) {
    std::erase_if(exits, [](auto* exit) { return exit->reason == ExitReason::unknown; });
  }
  if (!std::ranges::all_of(exits, &ExitState::seems_to_wait)) {
    const bool is_everyone = exits.size() == attempt.exits.size() && exits.front()->reason == ExitReason::unknown;
    if (!is_everyone) std::erase_if(exits, std::mem_fn(&ExitState::seems_to_wait));
  }
  // All at once, and then again from the start: that is how a job is pre-empted.
  const bool is_preemption = !attempt.is_last && exits.size() == attempt.exits.size();
  return is_preemption && exits.front()->reason == ExitReason::unknown ? Exits{} : exits;
}

std::string memory_text(const Timeline& timeline) {
  const std::span<const Reading> readings = timeline.readings(log::Gauge::host_memory);
  const auto usable_kib = timeline.properties.usable_memory_kib;
  if (readings.empty() || !usable_kib) return {};
  return " It last held " + bytes_text(1024 * readings.back().value) + " of the " +
         bytes_text(1024 * static_cast<double>(*usable_kib)) + " that the job may use on its host.";
}

void explain_exit(const ExitState& exit, Finding& finding) {
  if (exit.reason == ExitReason::unknown) {
    finding.evidence =
        "The log ends without a word, and the signal is unknown: only a `stepwatch run` on the same host can see it. "
        "A fault, the out-of-memory killer, a scheduler and a lost host all look like this." +
        memory_text(*exit.timeline);
    finding.advice = "Look in the launcher's output and in that host's kernel log (dmesg).";
  } else if (exit.signal == SIGKILL) {
    finding.evidence = "It was killed by SIGKILL, which the out-of-memory killer sends, as does kill -9." +
                       memory_text(*exit.timeline);
    finding.advice = "Look for an out-of-memory kill in that host's kernel log (dmesg), or in the scheduler's.";
  } else if (exit.signal != 0) {
    finding.evidence = "It died of " + exit.description() + ".";
    finding.advice = "Read its stderr. In Python, PYTHONFAULTHANDLER=1 prints the stack at such a signal.";
  } else if (exit.reason == ExitReason::finished) {
    finding.evidence = "It ended without an error, but the others still needed it.";
    finding.advice = left_early_advice;
  } else {
    finding.evidence = "It ended with " + exit.description() + (exit.description().ends_with('.') ? "" : ".");
    finding.advice = exit.reason == ExitReason::lost_peer
                         ? "No rank is known to have failed before it. Check the network, and its GPU."
                         : "Start from what it printed on stderr.";
  }
}

Finding crash_of(const AttemptEnd& attempt, const Exits& exits, const CommonClock& clock) {
  const ExitState& first = *clock.first(exits);
  Finding finding;
  finding.ranks = ranks_of(exits);
  finding.step = first.step;
  finding.phase = first.phase;
  take_stack(first.traceback ? &*first.traceback : nullptr, finding);
  if (!first.traceback && first.stalled_s() > 0) take_stack(first.stalled_stack(), finding);
  const std::string cause = first.reason == ExitReason::finished ? "" : first.name;
  finding.headline = subject_text(attempt, exits) +
                     (first.reason == ExitReason::finished ? " left early " : " failed ") +
                     (cause.empty() ? "" : "with " + cause + " ") + place_text(finding) + ".";
  if (!explain_out_of_memory(first, finding)) explain_exit(first, finding);
  const Exits others = exits_where(attempt, [&](const ExitState& exit) {
    return exit.is_dead() && exit.reason != ExitReason::finished &&
           !std::ranges::binary_search(*finding.ranks, exit.rank);
  });
  if (!others.empty()) finding.evidence += " The end of " + ranks_text(ranks_of(others)) + " followed from that.";
  return finding;
}

/// A rank that fails before it has recorded anything leaves no log.
std::optional<Finding> crash_of_missing_rank(const AttemptEnd& attempt) {
  const Job& job = attempt.job;
  const auto has_followed = [](auto& exit) {
    return exit.reason == ExitReason::interrupted || exit.reason == ExitReason::lost_peer;
  };
  const bool has_stepped = std::ranges::any_of(attempt.exits, [](auto& exit) { return !exit.timeline->steps.empty(); });
  const bool launcher_failed = std::ranges::count(attempt.launchers, log::Status::failed, &Timeline::status) > 0;
  const bool lost_peer = std::ranges::count(attempt.exits, ExitReason::lost_peer, &ExitState::reason) > 0;
  if (job.missing_ranks.empty() || !std::ranges::all_of(attempt.exits, has_followed) ||
      (!lost_peer && (!launcher_failed || has_stepped))) {
    return std::nullopt;
  }
  Finding finding;
  finding.ranks = job.missing_ranks;
  finding.step = attempt.exits.front().step;
  finding.headline = "The job failed " + place_text(finding) + ", probably on " + ranks_text(job.missing_ranks) + ".";
  finding.evidence = "Nothing was recorded there, and none of the recorded ranks failed of itself.";
  finding.advice = "Read the stderr of the missing ranks. If their hosts have runs of their own, give those too.";
  return finding;
}

/// Collectives failed, yet no recorded rank was seen to die first.
Exits left_or_lost(const AttemptEnd& attempt, const CommonClock& clock) {
  const Exits lost = exits_where(attempt, [](auto& exit) { return exit.reason == ExitReason::lost_peer; });
  if (lost.empty()) return {};
  Exits left = exits_where(attempt, [](auto& exit) { return exit.reason == ExitReason::finished; });
  if (!left.empty()) return left;
  const ExitState* first = clock.first(lost);
  const auto was_interrupted_first = [&](const ExitState& exit) {
    return exit.reason == ExitReason::interrupted && clock.end_s(&exit) <= clock.end_s(first);
  };
  return std::ranges::any_of(attempt.exits, was_interrupted_first) ? Exits{} : Exits{first};
}

std::optional<Finding> find_crash(const AttemptEnd& attempt) {
  const CommonClock clock{attempt};
  Exits exits = failed_from_within(attempt, clock);
  if (exits.empty()) exits = died_first(attempt, clock);
  if (exits.empty()) {
    if (was_told_to_stop(attempt) || causes::hang.find_failure(attempt)) return std::nullopt;
    if (auto finding = crash_of_missing_rank(attempt)) return finding;
    exits = left_or_lost(attempt, clock);
  }
  return exits.empty() ? std::nullopt : std::optional{crash_of(attempt, exits, clock)};
}

}  // namespace

const Cause causes::crash{.id = "crash", .find_failure = find_crash};

}  // namespace stepwatch::analysis
