#include "trials/trial.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/statistics.hpp"
#include "base/wording.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::trials {
namespace {

using analysis::Timeline;

/// The medians of a steady job's blocks of steps are within this share of each other.
constexpr double settled_share = 0.1;
constexpr std::size_t settling_blocks = 12;

const Timeline& lead_timeline(const analysis::Job& job) { return job.ranks.front().processes.back().timeline; }

bool has_phase(const Timeline& timeline, std::size_t step, log::Phase phase) {
  return timeline.steps[step].phase_s[index_of(phase)] > 0;
}

/// In steps, or zero. The rarer of the two usually has the other within it.
std::size_t period_of(const Timeline& timeline, std::size_t steps) {
  std::vector<std::size_t> evaluations;
  for (std::size_t i = 1; i < steps; ++i) {
    if (has_phase(timeline, i, log::Phase::evaluation)) evaluations.push_back(i);
  }
  std::vector<std::size_t> restarts;
  for (const analysis::InputWait& wait : timeline.input_waits) {
    if (wait.step > 0 && wait.worker_startup_s > 0) restarts.push_back(wait.step);
  }
  const auto interval = [](std::vector<std::size_t> at) {
    // One may straddle two steps, as when a loader reads ahead.
    at.erase(std::ranges::unique(at, [](std::size_t one, std::size_t next) { return next - one == 1; }).begin(),
             at.end());
    std::vector<std::size_t> gaps(at.size());
    std::adjacent_difference(at.begin(), at.end(), gaps.begin());
    std::ranges::sort(gaps);
    return gaps.empty() ? 0 : gaps[gaps.size() / 2];
  };
  return std::max(interval(evaluations), interval(restarts));
}

/// A job's speed may change for hundreds of steps, as while a dataset's cache fills. Returns the first step from
/// which it is like that of the last third, or the first of that third.
std::size_t settled_from(const Timeline& timeline, std::size_t first, std::size_t end) {
  const auto median_s = [&timeline](std::size_t from, std::size_t to) {
    std::vector<double> seconds;
    for (std::size_t i = from; i < to; ++i) seconds.push_back(to_seconds(timeline.duration_ns(i)));
    return percentile(seconds, 50);
  };
  const std::size_t late = end - std::max((end - first) / 3, analysis::steps_per_noise_wave);
  const std::size_t block = std::max((end - first) / settling_blocks, analysis::steps_per_noise_wave);
  const double late_s = median_s(late, end);
  while (first + block <= late && std::abs(median_s(first, first + block) - late_s) > settled_share * late_s)
    first += block;
  return first;
}

/// Workers get ahead while the first steps are slow, and a new shape or an evaluation is compiled only when it comes.
std::size_t warmup_of(const Timeline& timeline, const Window& window) {
  const auto depth = parse_number<std::uint16_t>(timeline.properties.setting("prefetch_factor")).value_or(0);
  const std::size_t prefetched = timeline.loader ? timeline.loader->workers * depth : 0;
  std::size_t warmup = std::max(window.warmup, std::min(prefetched, window.steps / 2));
  for (std::size_t i = warmup; i + analysis::steps_per_noise_wave < timeline.steps.size(); ++i) {
    if (has_phase(timeline, i, log::Phase::compile)) warmup = i + 1;
  }
  return warmup;
}

}  // namespace

Window window_for(const analysis::Job& first_run, double seconds) {
  std::size_t available = first_run.ranks.empty() ? 0 : lead_timeline(first_run).steps.size();
  for (const analysis::Rank& rank : first_run.ranks) {
    available = std::min(available, rank.processes.back().timeline.steps.size());
  }
  if (available < min_trial_steps) {
    throw Error("the job took " + count_text(available, "step") + ", and a trial needs " +
                std::to_string(min_trial_steps) + "; let it train for longer");
  }
  const Timeline& timeline = lead_timeline(first_run);
  Window window;
  window.warmup = std::min(std::max(first_run.ranks.front().processes.back().warmup, min_warmup_steps), available / 3);
  window.warmup = settled_from(timeline, window.warmup, available);
  const std::size_t max_timed = available - window.warmup;
  const double step_s = to_seconds(timeline.duration_ns(window.warmup, available)) / static_cast<double>(max_timed);
  const auto timed = static_cast<std::size_t>(std::min(std::ceil(seconds / step_s), static_cast<double>(max_timed)));
  std::size_t count = std::max(timed, usual_trial_steps - min_warmup_steps);
  if (const std::size_t period = period_of(timeline, available); period > 0) {
    const std::size_t periods = std::min((count + period - 1) / period, max_timed / period);
    count = periods * period >= analysis::steps_per_noise_wave ? periods * period : max_timed;
  }
  window.steps = window.warmup + std::min(count, max_timed);
  for (std::size_t i = window.warmup; i < window.steps; ++i) {
    window.has_evaluation = window.has_evaluation || has_phase(timeline, i, log::Phase::evaluation);
  }
  return window;
}

Trial measure_trial(analysis::Job job, const Window& window, Changes changes, Losses losses) {
  Trial trial;
  trial.changes = std::move(changes);
  trial.losses = std::move(losses);
  if (job.ranks.empty()) throw Error("nothing was recorded of it");
  const std::size_t warmup = warmup_of(lead_timeline(job), window);
  for (analysis::Rank& rank : job.ranks) {
    for (analysis::Process& process : rank.processes) process.warmup = std::min(warmup, process.timeline.steps.size());
  }
  const analysis::Report report = analysis::analyse(job);
  for (const analysis::Applied& applied : report.applied) {
    if (!applied.edits.empty()) continue;
    trial.end = Trial::End::refused;
    trial.reason = applied.why_not();
    return trial;
  }
  trial.applied = report.applied;
  trial.run = analysis::to_compare(changes_text(trial.changes), job, report);
  trial.lead_s =
      report.figures.startup_s + report.figures.warmup_s - (static_cast<double>(warmup) * trial.run.per_step.seconds);
  trial.proposals = propose(job, report);
  return trial;
}

}  // namespace stepwatch::trials
