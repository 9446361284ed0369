#include "live/view.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "job/exit_state.hpp"
#include "live/job_window.hpp"
#include "live/thresholds.hpp"
#include "measure/job_steps.hpp"
#include "measure/lockstep.hpp"

namespace stepwatch::analysis {
namespace {

std::string host_name_of(const Rank& rank) { return rank.processes.back().timeline.properties.host; }

/// It counts on after a restart, unless the job numbered its steps.
std::uint64_t last_step_number(const JobWindow& window, const Rank& rank) {
  std::uint64_t number = 0;
  for (const Process& process : rank.processes) {
    const std::size_t steps = window.log_of(process).window.earlier().steps + process.timeline.steps.size();
    const std::uint64_t own = process.timeline.number(process.timeline.steps.size()) - 1;
    number = own == steps ? number + steps : own;
  }
  return number;
}

/// The report has the window's total, and this adds what came before.
std::optional<double> run_total(const JobWindow& window, const Report& report, Count Counts::* kind,
                                std::optional<double> Figures::* total) {
  if (!(report.figures.*total)) return std::nullopt;
  double earlier = 0;
  std::size_t ranks_without_count = 0;
  for (std::size_t i = 0; i < report.ranks.size(); ++i) {
    if (const Figures& figures = report.ranks[i].figures; figures.steps > 0 && !(figures.*total)) {
      ++ranks_without_count;
      continue;
    }
    for (const Process& process : window.job().ranks[i].processes) {
      earlier += (window.log_of(process).window.earlier().counts.*kind).or_zero();
    }
  }
  return (report.figures.*total).value_or(0) + (earlier * window.job().count_weight(ranks_without_count));
}

void add_run_totals(const JobWindow& window, const Report& report, LiveView& view) {
  view.samples = run_total(window, report, &Counts::samples, &Figures::samples);
  view.tokens = run_total(window, report, &Counts::tokens, &Figures::tokens);
  view.dropped_events = report.figures.dropped_events;
  for (std::size_t i = 0; i < report.ranks.size(); ++i) {
    const Rank& rank = window.job().ranks[i];
    view.step = std::max(view.step, last_step_number(window, rank));
    const std::int64_t window_begin_ns = rank.processes.front().timeline.first_step_begin_ns;
    const auto begin_ns = window.log_of(rank.processes.front()).window.earlier().begin_ns.value_or(window_begin_ns);
    view.wall_s = std::max(view.wall_s, report.ranks[i].figures.wall_s + to_seconds(window_begin_ns - begin_ns));
    for (const Process& process : rank.processes) {
      view.dropped_events += window.log_of(process).window.earlier().dropped_events;
    }
  }
}

/// Ranks write their logs at different moments, so only the steps that all have are the job's.
std::vector<Pace> history_of(const Job& job, const AttemptSteps& attempt, const Measured& measured) {
  std::vector<Pace> history;
  for (std::size_t i = 0; i < attempt.size(); ++i) {
    const JobStep step = job_step(job, attempt.members, attempt.alignment, attempt.place(i));
    if (step.step_ms <= 0) continue;
    const double rate = measured.throughput.samples_per_s ? step.samples_per_s.value_or(0) : 1e3 / step.step_ms;
    history.push_back({.seconds = step.step_ms / 1e3, .rate = rate});
  }
  return history;
}

std::vector<RankWork> slowest_ranks_of(const Job& job, const AttemptSteps& attempt) {
  std::vector<RankWork> ranks;
  std::array<std::vector<double>, log::phase_count> phase_ms;  // Then by member.
  std::vector<double> work_ms;
  for (const Member& member : attempt.members) {
    const double weight = 1e3 / static_cast<double>(attempt.size());
    RankWork work{.rank = job.ranks[member.rank_index].id, .host = host_name_of(job.ranks[member.rank_index])};
    for (auto& column : phase_ms) column.push_back(0);
    for (std::size_t step = 0; step < attempt.size(); ++step) {
      const auto phase_s = attempt.phases(member, step);
      work.work_ms += weight * work_of(phase_s);
      for (std::size_t p = 0; p < log::phase_count; ++p) phase_ms[p].back() += weight * phase_s[p];
    }
    work_ms.push_back(work.work_ms);
    ranks.push_back(std::move(work));
  }
  const auto median = [](std::vector<double> values) { return percentile(values, 50); };
  PhaseSeconds usual_phase_ms{};
  std::ranges::transform(phase_ms, usual_phase_ms.begin(), median);
  const double usual_ms = median(work_ms);
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    PhaseSeconds over{};
    for (std::size_t p = 0; p < log::phase_count; ++p) over[p] = phase_ms[p][i] - usual_phase_ms[p];
    over[index_of(log::Phase::communication)] = 0;
    ranks[i].excess_ms = ranks[i].work_ms - usual_ms;
    ranks[i].phase = static_cast<log::Phase>(std::ranges::max_element(over) - over.begin());
  }
  std::ranges::stable_sort(ranks, std::greater{}, &RankWork::work_ms);
  return ranks;
}

std::vector<StalledRank> stalls_of(const JobWindow& window, const std::optional<Measured>& measured) {
  const double long_s =
      std::max(threshold::min_stall_s, measured ? threshold::stall_steps * measured->step_ms.p50 / 1e3 : 0);
  std::vector<StalledRank> stalls;
  std::map<std::pair<log::Status, log::Phase>, std::size_t> alike;
  std::map<std::int64_t, log::Blocker> blockers;
  for (const Rank& rank : window.job().ranks) {
    const Timeline& timeline = rank.processes.back().timeline;
    const FollowedLog& followed = window.log_of(rank.processes.back());
    const auto is_long_ago = [&](std::int64_t time_ns) { return to_seconds(followed.now_ns - time_ns) >= long_s; };
    const bool is_alive = timeline.status == log::Status::running;
    if (timeline.status == log::Status::finished) continue;
    if (is_alive && !timeline.steps.empty() && !is_long_ago(timeline.steps.back().end_ns)) continue;
    const LastPhase last_phase = followed.window.last_phase();
    if (is_alive && !is_long_ago(last_phase.since_ns)) continue;
    ExitState exit = exit_state_of(window.job(), rank.id, timeline);
    const bool is_on_gpu = exit.gpu().is_behind();
    if (!is_on_gpu) exit.phase = last_phase.phase;
    blockers[rank.id] = exit.blocker();
    const std::uint64_t step = last_step_number(window, rank) + 1 - (is_on_gpu ? timeline.steps_past_stalled_gpu : 0);
    stalls.push_back({.rank = rank.id,
                      .host = host_name_of(rank),
                      .status = timeline.status,
                      .step = window.has_skipped() ? 0 : step,
                      .phase = exit.phase,
                      .seconds = to_seconds(followed.now_ns - (is_alive ? last_phase.since_ns : timeline.end_ns))});
    ++alike[{timeline.status, exit.phase}];
  }
  std::ranges::stable_sort(stalls, {}, [&](const StalledRank& stall) {
    return std::tuple{stall.status == log::Status::running, blockers[stall.rank], alike[{stall.status, stall.phase}],
                      stall.step};
  });
  return stalls;
}

/// So that the throughput is seen to drop while all ranks are stuck.
void add_silence(LiveView& view) {
  if (!view.measured || view.stalls.size() < view.ranks) return;
  const double silent_s = std::ranges::min(view.stalls, {}, &StalledRank::seconds).seconds;
  view.history.push_back({.seconds = std::clamp(silent_s, 0.0, view.measured->seconds), .rate = 0});
}

/// Means over the window's steps would show a stuck job's GPUs as they were before.
std::vector<GpuReport> gpus_now(const Job& job) {
  std::vector<GpuReport> reports;
  for (const Gpu& gpu : gpus_of(job)) reports.push_back(gpu.latest());
  return reports;
}

/// Without a loader or an optimizer to hook, the sites of samples move time out of `other` (timeline/phase_lines.hpp).
std::vector<log::Phase> phases_told_by_sites(const Job& job) {
  std::set<log::Phase> phases;
  for (const Rank& rank : job.ranks) {
    const Timeline& timeline = rank.processes.back().timeline;
    if (timeline.samples.empty()) continue;
    if (timeline.training_batches == 0) phases.insert({log::Phase::data, log::Phase::other});
    if (timeline.has_presumed_steps) phases.insert({log::Phase::optimizer, log::Phase::other});
  }
  return {phases.begin(), phases.end()};
}

}  // namespace

LiveView view_of(const JobWindow& window) {
  const Job& job = window.job();
  LiveView view;
  view.state = job.ranks.empty() && job.launchers.empty() ? LiveView::State::waiting : LiveView::State::following;
  if (view.state == LiveView::State::waiting) return view;

  const Lockstep lockstep = lockstep_of(job);
  Report report = analyse(job, lockstep);
  // A restart that has yet to take a step is no part of the job, but the job isn't over.
  view.status = window.is_running() ? log::Status::running : job.status;
  view.ranks = job.ranks.size();
  view.missing_ranks = job.missing_ranks;
  view.restarts = report.figures.restarts;
  view.is_preview = window.has_skipped();
  if (view.is_preview) {
    view.pending_phases = phases_told_by_sites(job);
  } else {  // Any of these may rest on a fact that was logged only once.
    add_run_totals(window, report, view);
    view.findings = std::move(report.findings);
    view.lines = std::move(report.lines);
    if (report.mfu) view.mfu = report.mfu->share();
  }

  view.measured = report.figures.measured;
  view.unknown_phases = report.unknown_phases;
  if (!view.measured) {
    view.why_unmeasured = view.step > 0 || view.is_preview ? "No step after the warm-up is within the window."
                                                           : report.unknown.at("step_ms");
  } else if (!lockstep.attempts.empty()) {
    const AttemptSteps& attempt = lockstep.attempts.back();
    view.history = history_of(job, attempt, *view.measured);
    if (attempt.members.size() > 1) view.slowest_ranks = slowest_ranks_of(job, attempt);
  }
  view.gpus = view.has_ended() ? std::move(report.gpus) : gpus_now(job);
  if (!view.has_ended()) view.stalls = stalls_of(window, view.measured);
  add_silence(view);
  return view;
}

}  // namespace stepwatch::analysis
