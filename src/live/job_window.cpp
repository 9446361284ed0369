#include "live/job_window.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "job/attempts.hpp"
#include "live/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// Warm-up is detected only while the window still has the first steps.
std::size_t warmup_in(const LogWindow& window, const Process& process, const Options& options) {
  const std::size_t gone = window.earlier().steps;
  const std::size_t warmup = gone == 0 ? process.warmup : std::max(options.warmup.value_or(0), gone) - gone;
  return std::clamp(warmup, window.trimmed_steps(process.timeline), process.timeline.steps.size());
}

}  // namespace

std::size_t log_budget(std::size_t logs) {
  return std::max(threshold::window_budget_bytes / std::max<std::size_t>(logs, 1), threshold::min_log_budget_bytes);
}

JobWindow::JobWindow(std::span<FollowedLog* const> logs, const Options& options) : logs_(logs) {
  std::vector<Timeline> timelines;
  for (std::size_t i = 0; i < logs.size(); ++i) {
    if (logs[i]->window.properties().empty() && logs[i]->window.bytes() == 0) continue;
    Timeline& timeline = timelines.emplace_back(logs[i]->window.timeline(logs[i]->status));
    timeline.log_index = i;
    is_running_ = is_running_ || timeline.status == log::Status::running;
    has_skipped_ = has_skipped_ || logs[i]->window.has_skipped();
  }
  job_ = assemble_job(std::move(timelines), options);
  job_.is_window = true;
  plan_moves(options);
}

/// How long ago that step began.
std::int64_t JobWindow::age_ns(const Process& process, std::size_t step) const {
  return log_of(process).now_ns - process.timeline.begin_ns(step);
}

/// Steps older than this are before the window of the rank that has stepped last.
std::int64_t JobWindow::past_age_ns() const {
  std::pair freshest{std::numeric_limits<std::int64_t>::max(), std::int64_t{0}};
  for (const Rank& rank : job_.ranks) {
    const Process& last = rank.processes.back();
    if (last.timeline.steps.empty()) continue;
    freshest = std::min(freshest, {age_ns(last, last.timeline.steps.size()), age_ns(last, 0)});
  }
  return freshest.second + threshold::min_window_ns;
}

void JobWindow::plan_moves(const Options& options) {
  const std::int64_t past_ns = past_age_ns();
  std::map<std::size_t, std::vector<Move>> attempts;
  for (Rank& rank : job_.ranks) {
    for (Process& process : rank.processes) {
      const LogWindow& window = log_of(process).window;
      const std::size_t steps = process.timeline.steps.size();
      const std::size_t from = window.earlier().steps;
      if (steps == 0) continue;
      if (&process == &rank.processes.back() && age_ns(process, steps) <= past_ns) {
        process.warmup = warmup_in(window, process, options);
        const std::size_t to = from + window.surplus_steps(process.timeline, log_budget(logs_.size()));
        attempts[rank.attempt_of(rank.processes.size() - 1)].push_back(
            {.process = &process, .from = from, .to = to, .end = from + steps});
      } else {  // One step stays, without which the process would be taken for a helper.
        process.warmup = steps;
        moves_.push_back({.process = &process, .from = from, .to = from + steps - 1, .end = from + steps});
        is_aligned_ = is_aligned_ && steps == 1;
      }
    }
  }
  for (auto& [number, attempt] : attempts) {
    const auto is_uncounted = [this](const Move& move) { return log_of(*move.process).window.has_skipped(); };
    if (std::ranges::any_of(attempt, is_uncounted)) count_by_clock(attempt);
    align(attempt);
    moves_.insert(moves_.end(), attempt.begin(), attempt.end());
  }
}

/// Without counts of the earlier steps, a rank's last step is taken for the one that the leader ended nearest to it.
/// Where hosts' clocks disagree, matching the steps (job/step_matches.hpp) makes up for it.
void JobWindow::count_by_clock(std::span<Move> attempt) {
  const auto end_unix_ns = [](const Move& move) { return training_time_of(move.process->timeline).end_ns; };
  const Timeline& leader = std::ranges::max(attempt, {}, end_unix_ns).process->timeline;
  const std::size_t leader_from = std::ranges::max(attempt, {}, &Move::end).end;  // So that no count is negative.
  for (Move& move : attempt) {
    const std::int64_t end_ns = end_unix_ns(move) - leader.unix_origin_ns();
    if (end_ns < leader.first_step_begin_ns) continue;
    const std::size_t step = leader.step_at(end_ns);
    const bool is_nearer_its_end = leader.steps[step].end_ns - end_ns <= end_ns - leader.begin_ns(step);
    const std::size_t shift = leader_from + step + (is_nearer_its_end ? 1 : 0) - move.end;
    move.from += shift;
    move.to += shift;
    move.end += shift;
  }
}

/// A rank that is a whole window behind the leader keeps step with nobody, and has a window of its own.
void JobWindow::align(std::span<Move> attempt) {
  const Move leader = std::ranges::max(attempt, {}, &Move::end);
  const std::span<Move> in_step{
      attempt.begin(), std::ranges::partition(attempt, [&](const Move& move) { return move.end > leader.to; }).begin()};
  const std::size_t to =
      std::max(std::ranges::min(in_step, {}, &Move::to).to, std::ranges::max(in_step, {}, &Move::from).from);
  for (Move& move : in_step) {
    if (move.end <= to) continue;
    move.to = to;
    is_aligned_ = is_aligned_ && move.from == leader.from;
  }
}

void JobWindow::slide() && {
  for (const Move& move : moves_) {
    logs_[move.process->timeline.log_index]->window.forget_steps(move.process->timeline, move.to - move.from);
  }
  for (FollowedLog* followed : logs_) followed->window.trim(log_budget(logs_.size()));
}

}  // namespace stepwatch::analysis
