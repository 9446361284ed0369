// When one rank stops, all the others soon stand still too. The one to look at is the one that isn't waiting.
#include <algorithm>
#include <csignal>
#include <map>
#include <string_view>
#include <utility>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/failures.hpp"
#include "diagnose/mismatch.hpp"

namespace stepwatch::analysis {
namespace {

using log::Phase;

/// A rank whose log goes on for less than this share of the others' wait fell silent at its beginning.
constexpr double silent_share = 0.5;

constexpr std::size_t max_groups_told = 3;

enum class Role : std::uint8_t { silent, stuck, left, stuck_on_gpu, waiting };

/// A rank as it was during the hang.
struct HungRank {
  const ExitState* exit = nullptr;
  Role role = Role::stuck;
  Phase phase = Phase::other;
  const log::ThreadStack* stack = nullptr;
};

/// Whether the job was ended in a stall that no step of its own can explain.
bool died_in_stall(const ExitState& exit) {
  if (!exit.is_dead() || exit.reason == ExitReason::finished || exit.stalled_s() < min_hang_at_death_s) return false;
  // Outside every phase the training may be over.
  const bool is_outside =
      exit.phase == Phase::other && !exit.gpu().is_behind() && !(exit.has_peers && exit.seems_to_wait());
  return !is_outside && exit.stalled_beyond_its_steps();
}

Role role_for(log::Blocker blocker) {
  if (blocker == log::Blocker::gpu) return Role::stuck_on_gpu;
  return blocker == log::Blocker::peers ? Role::waiting : Role::stuck;
}

/// `hang_s` is for how long the ranks that noticed the hang had ended no step.
HungRank hung_rank_of(const ExitState& exit, double hang_s) {
  HungRank rank{.exit = &exit, .phase = exit.phase};
  const double long_s = silent_share * hang_s;
  if (exit.stall && (!exit.stall->has_ended || exit.reason == ExitReason::timed_out)) rank.stack = exit.stalled_stack();
  if (rank.stack == nullptr && exit.traceback) rank.stack = &*exit.traceback;

  // It may have woken when the others had given up, and failed at its next collective or in a handler of SIGTERM.
  const bool has_woken = exit.stall && (exit.stall->has_ended || exit.stall->phase != exit.phase) && exit.is_dead() &&
                         exit.reason != ExitReason::timed_out && static_cast<double>(exit.stall->ms) / 1e3 >= long_s;
  if (exit.reason == ExitReason::finished) {
    rank.role = Role::left;
  } else if (exit.was_stopped || (!exit.stall && exit.step_s < long_s && exit.reason != ExitReason::timed_out)) {
    rank.role = Role::silent;
  } else if (exit.gpu().is_behind()) {
    rank.role = role_for(exit.blocker());
  } else if (has_woken) {
    const log::Stall& stall = *exit.stall;
    rank.phase = stall.gpu.is_behind() ? stall.gpu.phase : stall.phase;
    rank.stack = exit.stalled_stack();
    rank.role = role_for(log::blocker_of(stall.phase, stall.gpu, rank.stack, exit.has_peers));
  } else if (exit.seems_to_wait() || exit.reason == ExitReason::lost_peer ||
             (exit.reason == ExitReason::timed_out && exit.phase != Phase::data)) {
    rank.role = Role::waiting;
  } else if (exit.seconds_in(Phase::evaluation) > long_s && exit.stalled_s() < long_s) {
    rank.phase = Phase::evaluation;  // Still going, batch by batch.
  }
  return rank;
}

/// How far a rank has come. A host runs on past a collective on its GPU and blocks later, so where the marks don't
/// tell, the rank that holds the others up is the one that is furthest behind.
std::pair<std::uint64_t, int> progress_of(const HungRank& rank) {
  if (is_training(rank.phase) || rank.phase == Phase::communication) return {rank.exit->step, 2 * order_of(rank.phase)};
  int place = 0;  // Just after the last phase that it has been through.
  for (const Phase phase : log::phases_where<log::is_training>) {
    if (phase != Phase::optimizer && rank.exit->seconds_in(phase) > 0) place = (2 * order_of(phase)) + 1;
  }
  return {rank.exit->step, place};
}

using HungRanks = std::vector<HungRank>;

HungRanks in_role(HungRanks all, Role role) {
  std::erase_if(all, [role](const HungRank& rank) { return rank.role != role; });
  return all;
}

HungRanks furthest_behind(HungRanks all) {
  const auto min_progress = progress_of(std::ranges::min(all, {}, progress_of));
  std::erase_if(all, [&](const HungRank& rank) { return progress_of(rank) != min_progress; });
  return all;
}

/// Whether it has launched none since the last step, which had some.
bool is_between_collectives(const ExitState& exit) {
  const auto& steps = exit.timeline->steps;
  return !steps.empty() && steps.back().phase_s[index_of(Phase::communication)] > 0 &&
         exit.seconds_in(Phase::communication) == 0;
}

/// If a collective timed out on a rank whose host had run on, any host that has launched it may be blocked likewise.
void excuse_hosts_that_ran_on(HungRanks& all) {
  HungRanks ran_on = all;
  std::erase_if(ran_on, [](const HungRank& rank) {
    return rank.role != Role::waiting || rank.exit->signal != SIGABRT || rank.exit->seems_to_wait();
  });
  if (ran_on.empty()) return;
  const HungRank last = furthest_behind(std::move(ran_on)).front();
  for (HungRank& rank : all) {
    if (rank.role != Role::stuck || rank.exit->gpu().state == log::GpuPlace::State::caught_up) continue;
    const bool reads_results =
        rank.phase == Phase::other && rank.exit->step == last.exit->step && is_between_collectives(*last.exit);
    if (reads_results || progress_of(rank) >= progress_of(last)) rank.role = Role::waiting;
  }
}

/// Empty if every recorded rank waits.
HungRanks culprits_among(const HungRanks& all) {
  if (HungRanks silent = in_role(all, Role::silent); !silent.empty()) return silent;
  if (HungRanks stuck = in_role(all, Role::stuck); !stuck.empty()) return furthest_behind(std::move(stuck));
  if (HungRanks left = in_role(all, Role::left); !left.empty()) return left;
  if (all.size() == 1) return all;
  // GPUs that all stand still are more likely in a collective that isn't timed than all at fault.
  if (HungRanks on_gpu = in_role(all, Role::stuck_on_gpu); !on_gpu.empty()) {
    return on_gpu.size() < all.size() ? on_gpu : HungRanks{};
  }
  // Where collectives are timed, a rank that is still in its backward pass hasn't reached one.
  if (std::ranges::count(all, Phase::communication, &HungRank::phase) == 0) return {};
  HungRanks computing = all;
  std::erase_if(computing, [](const HungRank& rank) {
    // A collective that is queued behind a stuck kernel times out too.
    const bool has_waited =
        rank.exit->reason == ExitReason::timed_out && rank.exit->gpu().state != log::GpuPlace::State::unknown;
    return rank.phase != Phase::backward || has_waited;
  });
  return computing;
}

Exits exits_of(const HungRanks& ranks) {
  Exits exits(ranks.size());
  std::ranges::transform(ranks, exits.begin(), &HungRank::exit);
  return exits;
}

void take_place(const HungRank& rank, Finding& finding) {
  finding.step = rank.exit->step;
  finding.phase = rank.phase;
  take_stack(rank.stack, finding);
}

/// Ranks that are in the same place are told together, the fewest first.
std::string waits_text(const HungRanks& all) {
  std::map<std::string, std::vector<std::int64_t>> by_place;
  for (const HungRank& rank : in_role(all, Role::waiting)) {
    Finding place;
    take_place(rank, place);
    const Timeline& timeline = *rank.exit->timeline;
    const auto collective = last_collective_text(timeline);
    const char* const relation = timeline.collectives.is_in_last ? ", in " : ", after ";
    by_place[place_text(place) + (collective ? relation + *collective : "")].push_back(rank.exit->rank);
  }
  std::vector<std::pair<std::string, std::vector<std::int64_t>>> groups(by_place.begin(), by_place.end());
  std::ranges::stable_sort(groups, {}, [](const auto& group) { return group.second.size(); });
  std::string text;
  for (std::size_t i = 0; i < std::min(groups.size(), max_groups_told); ++i) {
    text += (i == 0 ? " Waiting: " : "; ") + ranks_text(groups[i].second) + " " + groups[i].first;
  }
  if (groups.size() > max_groups_told) text += "; and others";
  return text.empty() ? text : text + ".";
}

std::string_view gpu_text(const HungRank& rank) {
  const log::GpuPlace gpu = rank.exit->gpu();
  if (gpu.is_behind())
    return " The step and the phase are the GPU's; the line is where its host, which ran on, stands.";
  if (rank.role == Role::silent || rank.role == Role::left || gpu.state == log::GpuPlace::State::unused) return {};
  if (gpu.state == log::GpuPlace::State::caught_up) return " Its GPU has caught up with its host, and is idle.";
  if (rank.exit->blocker() == log::Blocker::host) return {};
  return " Its GPU was not seen to be idle, so the host may be blocked by a kernel or a collective that it queued "
         "earlier.";
}

std::string missing_stacks_text(const HungRank& rank) {
  const std::string& failure = rank.exit->timeline->properties.stacks_failure;
  return failure.empty() ? "" : " There are no Python stacks: " + failure + ".";
}

std::string ending_of_hang_text(const AttemptEnd& attempt) {
  const Exits gave_up = exits_where(attempt, [](auto& exit) { return exit.reason == ExitReason::timed_out; });
  if (!gave_up.empty())
    return " " + subject_text(attempt, gave_up) + " gave up with " + gave_up.front()->description() + ".";
  const bool is_fatal =
      std::ranges::any_of(attempt.exits, [](auto& exit) { return exit.stall && exit.stall->is_fatal; });
  return is_fatal ? " The job was killed for that, as asked." : "";
}

/// The others have long finished their batches, so one that is still making one is the one that is waited for.
void blame_worker(const ExitState& exit, Finding& finding) {
  const auto worker = std::ranges::find_if(exit.stall_stacks, &log::ThreadStack::is_worker);
  if (worker == exit.stall_stacks.end()) return;
  take_stack(&*worker, finding);
  finding.advice = "A worker of the loader is stuck there. Find out what it waits for, or why it doesn't get on.";
}

void blame_culprits(const AttemptEnd& attempt, const HungRanks& all, const HungRanks& culprits, Finding& finding) {
  const HungRank& first = culprits.front();
  finding.ranks = ranks_of(exits_of(culprits));
  take_place(first, finding);
  const HungRanks waiting = in_role(all, Role::waiting);
  std::string state = "hung";
  finding.advice = first.phase == Phase::data
                       ? "Check the loader's workers and the storage on that host."
                       : "Find out what that call waits for. The JSON report has every thread's stack.";
  if (!finding.where && first.phase != Phase::data) finding.advice = "Attach a debugger to see what it waits for.";
  if (first.role == Role::stuck && first.phase == Phase::data) blame_worker(*first.exit, finding);
  if (first.role == Role::left) {
    state = "left the loop";
    finding.phase.reset();
    finding.advice = left_early_advice;
  } else if (first.role == Role::stuck_on_gpu) {
    state = "hung on the GPU";
    finding.advice =
        "Look for that GPU's Xid errors in the kernel log (dmesg). If it is sound, a kernel doesn't end: with "
        "CUDA_LAUNCH_BLOCKING=1 the host stops at the line that launches it.";
    if (first.exit->has_peers) finding.advice += " It may be a collective within compiled code.";
  } else if (first.role == Role::silent) {
    state = first.exit->was_stopped ? "got stopped by a signal" : "went silent";
    finding.advice = first.exit->was_stopped ? "Find out who sent SIGSTOP to process "
                                             : "It is stopped, frozen or dead, or its host is lost. Look at process ";
    if (const auto pid = first.exit->timeline->properties.pid) finding.advice += std::to_string(*pid);
    finding.advice += first.exit->is_dead() ? "." : "; if it is stopped, kill -CONT resumes it.";
    if (!first.exit->is_dead() && !first.exit->stall) {  // Its last half second isn't in the log yet.
      finding.phase.reset();
      if (!waiting.empty()) finding.step = waiting.front().exit->step;
    }
  }
  const bool holds_up = culprits.size() < all.size();
  finding.headline = subject_text(attempt, exits_of(culprits)) + " " + state + " " + place_text(finding) +
                     (holds_up ? ", holding up the other ranks." : ".");
}

void blame_mismatch(const AttemptEnd& attempt, const HungRanks& all, const Mismatch& mismatch, Finding& finding) {
  finding.ranks = ranks_of(mismatch.culprits);
  take_place(*std::ranges::find(all, mismatch.culprits.front(), &HungRank::exit), finding);
  finding.headline = subject_text(attempt, mismatch.culprits) + " " + mismatch.what + ", and the job hung.";
  finding.advice =
      "Make all the ranks of a group call the same collectives, in the same order. Look for a branch on the rank or on "
      "the data.";
}

void blame_collective(const AttemptEnd& attempt, const HungRanks& all, Finding& finding) {
  if (const auto mismatch = mismatch_among(attempt)) {
    blame_mismatch(attempt, all, *mismatch, finding);
    return;
  }
  const Job& job = attempt.job;
  const HungRank behind = furthest_behind(all).front();
  if (job.missing_ranks.empty()) {
    take_place(behind, finding);
    const char* how = behind.role == Role::stuck_on_gpu ? "on their GPUs, probably in a collective that isn't timed, "
                                                        : "waiting for each other, ";
    finding.headline = std::string{"All ranks hung "} + how + place_text(finding) + ".";
    finding.advice =
        "Check that all ranks call the same collectives in the same order (TORCH_DISTRIBUTED_DEBUG=DETAIL does). "
        "If they do, check the network and the GPUs.";
    return;
  }
  finding.ranks = job.missing_ranks;
  finding.step = behind.exit->step;
  finding.headline = "All recorded ranks hung " + place_text(finding) + ", probably waiting for " +
                     ranks_text(job.missing_ranks) + ", of which nothing was recorded.";
  finding.advice = "Look at the missing ranks. If their hosts have runs of their own, give those too.";
}

/// Ranks whose loader ran out have left the others in a collective, wherever they themselves wait now.
bool blame_short_loader(const AttemptEnd& attempt, const HungRanks& all, Finding& finding) {
  const auto batches_of = [](const HungRank& rank) { return rank.exit->timeline->habits.longest_pass; };
  const HungRank& longest = *std::ranges::max_element(all, {}, batches_of);
  HungRanks short_ones = all;
  std::erase_if(short_ones, [&](const HungRank& rank) {
    return !rank.exit->timeline->habits.latest_pass_has_ended || batches_of(rank) >= batches_of(longest);
  });
  if (short_ones.empty() || longest.exit->timeline->habits.latest_pass_has_ended) return false;
  finding.ranks = ranks_of(exits_of(short_ones));
  take_place(short_ones.front(), finding);
  finding.headline = subject_text(attempt, exits_of(short_ones)) + " ran out of batches after " +
                     whole_text(batches_of(std::ranges::min(short_ones, {}, batches_of))) + ", while rank " +
                     std::to_string(longest.exit->rank) + " had more, and the job hung.";
  finding.advice = left_early_advice;
  return true;
}

std::optional<Finding> find_hang(const AttemptEnd& attempt) {
  const Job& job = attempt.job;
  const Exits witnesses = exits_where(attempt, [&](const ExitState& exit) {
    return exit.reason == ExitReason::timed_out || exit.is_overdue || died_in_stall(exit);
  });
  if (witnesses.empty()) return std::nullopt;
  // One that has woken since may have been stalled for far longer than the others waited.
  const double hang_s =
      std::ranges::min(witnesses, {}, [](auto* exit) { return std::pair{exit->was_stopped, exit->step_s}; })->step_s;

  HungRanks all;
  for (const ExitState& exit : attempt.exits) all.push_back(hung_rank_of(exit, hang_s));
  excuse_hosts_that_ran_on(all);
  HungRanks culprits = culprits_among(all);
  if (!job.missing_ranks.empty() && in_role(all, Role::waiting).size() == all.size()) culprits.clear();

  // Ranks that wait can't know that the one they wait for is only saving or evaluating.
  const auto is_busy = [](auto& rank) { return is_downtime(rank.phase) && !rank.exit->is_overdue; };
  const bool is_broken = std::ranges::any_of(attempt.exits, [](auto& exit) {
    return exit.reason == ExitReason::timed_out || (exit.stall && exit.stall->is_fatal);
  });
  if (!is_broken && !culprits.empty() && std::ranges::all_of(culprits, is_busy)) return std::nullopt;

  Finding finding;
  const bool is_nobody_stuck = culprits.empty() || culprits.front().role == Role::left;
  if (!is_nobody_stuck || !blame_short_loader(attempt, all, finding)) {
    culprits.empty() ? blame_collective(attempt, all, finding) : blame_culprits(attempt, all, culprits, finding);
  }
  const ExitState& longest = *std::ranges::max(witnesses, {}, &ExitState::step_s);
  finding.evidence = longest.was_stopped ? "No step ends while it is stopped."
                                         : "No step ended for " + duration_text(longest.step_s) + ".";
  const HungRank described = culprits.empty() ? furthest_behind(all).front() : culprits.front();
  finding.evidence += gpu_text(described);
  finding.evidence += missing_stacks_text(described);
  if (const auto last = last_collective_text(*described.exit->timeline); last && !culprits.empty()) {
    finding.evidence += " The last collective that it entered was " + *last + ".";
  }
  if (world_size_of(job) > 1) finding.evidence += waits_text(all);
  finding.evidence += ending_of_hang_text(attempt);
  const double recorded_s = to_seconds(longest.timeline->end_ns - longest.timeline->first_step_begin_ns);
  if (longest.step_s > 0) finding.lost_share = longest.step_s / std::max(recorded_s, longest.step_s);
  return finding;
}

}  // namespace

const Cause causes::hang{.id = "hang", .find_failure = find_hang};

}  // namespace stepwatch::analysis
