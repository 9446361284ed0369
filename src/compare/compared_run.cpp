#include "compare/compared_run.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "job/alignment.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::analysis {
namespace {

/// How far the time of a run's only checkpoint or evaluation is taken to vary, since one can't show that.
/// Storage is shared and erratic; evaluation computes, as steps do.
constexpr double lone_checkpoint_noise = 0.3;
constexpr double lone_evaluation_noise = 0.1;

/// That they fall in some steps and not in others is no noise; how long they take is.
constexpr auto periodic_phases = log::phases_where<log::is_periodic>;

/// One rank's steps after warm-up, over all its restarts.
struct StepSeries {
  SpillVector<double> time_shares;  ///< Of the rank's time, less the usual time of the periodic phases.
  SpillVector<Counts> counts;
  SpillVector<std::size_t> places;  ///< Among the job's steps after warm-up.
  double cut_variance = 0;
};

/// The job's steps after warm-up, over all its restarts.
struct MeasuredPlaces {
  std::vector<Alignment> attempts;
  std::vector<std::size_t> firsts;  ///< Of each attempt.
  std::size_t count = 0;

  explicit MeasuredPlaces(const Job& job) {
    for (const std::vector<Member>& members : members_by_attempt(job.ranks)) {
      const Alignment& alignment = attempts.emplace_back(job, members);
      firsts.push_back(count);
      count += alignment.places() - alignment.lead().warmup;
    }
    count = std::max<std::size_t>(count, 1);
  }

  [[nodiscard]] std::size_t of(std::size_t attempt, const Member& member, std::size_t index) const {
    const std::size_t warmup = attempts[attempt].lead().warmup;
    return std::min(firsts[attempt] + std::max(attempts[attempt].place_near(member, index), warmup) - warmup,
                    count - 1);
  }
};

void take_out_usual_time(std::span<const double> phase_s, double lone_noise, double total_s, StepSeries& series) {
  const auto count = std::ranges::count_if(phase_s, [](double seconds) { return seconds > 0; });
  if (count == 0) return;
  const double usual = std::reduce(phase_s.begin(), phase_s.end()) / static_cast<double>(count) / total_s;
  for (std::size_t i = 0; i < phase_s.size(); ++i) {
    if (phase_s[i] > 0) series.time_shares[i] -= usual * (count == 1 ? 1 - lone_noise : 1);
  }
  series.cut_variance += usual * usual / 4;  // Ending just before or just after one is half of one off.
}

StepSeries series_of(const Job& job, std::size_t rank_index, const MeasuredPlaces& places, double total_s) {
  const Rank& rank = job.ranks[rank_index];
  StepSeries series;
  std::array<SpillVector<double>, periodic_phases.size()> periodic_s;
  for (std::size_t p = 0; p < rank.processes.size(); ++p) {
    const Process& process = rank.processes[p];
    for (std::size_t i = process.warmup; i < process.timeline.steps.size(); ++i) {
      const Step& step = process.timeline.steps[i];
      series.time_shares.push_back((to_seconds(process.timeline.duration_ns(i)) - process.timeline.tracing_s(i)) /
                                   total_s);
      series.counts.push_back(step.counts);
      series.places.push_back(places.of(rank.attempt_of(p), {.rank_index = rank_index, .process = &process}, i));
      for (std::size_t j = 0; j < periodic_s.size(); ++j) {
        periodic_s[j].push_back(step.phase_s[index_of(periodic_phases[j])]);
      }
    }
  }
  for (std::size_t j = 0; j < periodic_s.size(); ++j) {
    const bool is_storage = periodic_phases[j] == log::Phase::checkpoint;
    take_out_usual_time(periodic_s[j], is_storage ? lone_checkpoint_noise : lone_evaluation_noise, total_s, series);
  }
  return series;
}

/// Adds how much longer each step took than its part of the work would suggest. Ranks wait for each other, so
/// they make one series together and are no further evidence.
void add_deviations(const StepSeries& series, WorkUnit unit, double weight, SpillVector<double>& deviations) {
  const std::size_t steps = series.counts.size();
  const auto work_of = [unit](const Counts& counts) {
    if (unit == WorkUnit::step) return 0.0;
    return (unit == WorkUnit::token ? counts.unpadded_tokens.otherwise(counts.tokens) : counts.samples).or_zero();
  };
  const double time = std::reduce(series.time_shares.begin(), series.time_shares.end());
  const double work = std::transform_reduce(series.counts.begin(), series.counts.end(), 0.0, std::plus{}, work_of);
  for (std::size_t i = 0; i < steps; ++i) {
    const double work_share = work > 0 ? work_of(series.counts[i]) / work : 1 / static_cast<double>(steps);
    deviations[series.places[i]] += weight * (series.time_shares[i] - (time * work_share));
  }
}

void add_work(const Counts& counts, StepWork& work) {
  work[job_samples] += counts.samples.or_zero();
  work[job_tokens] += counts.unpadded_tokens.otherwise(counts.tokens).or_zero();
  const double size = counts.tokens.otherwise(counts.samples).or_zero();
  work[padded_size] = std::max(work[padded_size], size);
  work[attended_size] = std::max(work[attended_size], size * size / std::max(counts.samples.or_zero(), 1.0));
}

void add_noise(const Job& job, const Report& report, ComparedRun& run) {
  const auto seconds_of = [](const RankReport& rank) {
    return rank.figures.measured ? rank.figures.measured->seconds : 0;
  };
  double all_s = 0;
  for (const RankReport& rank : report.ranks) all_s += seconds_of(rank);
  const MeasuredPlaces places{job};
  SpillVector<double> by_step(places.count);
  SpillVector<double> by_sample(places.count);
  SpillVector<double> by_token(places.count);
  SpillVector<double> time_shares(places.count);
  SpillVector<StepWork> work(places.count);
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const double seconds = seconds_of(report.ranks[i]);
    if (seconds <= 0) continue;
    const StepSeries series = series_of(job, i, places, seconds);
    add_deviations(series, WorkUnit::step, seconds / all_s, by_step);
    add_deviations(series, WorkUnit::sample, seconds / all_s, by_sample);
    add_deviations(series, WorkUnit::token, seconds / all_s, by_token);
    for (std::size_t step = 0; step < series.places.size(); ++step) {
      time_shares[series.places[step]] += series.time_shares[step] * seconds / all_s;
      add_work(series.counts[step], work[series.places[step]]);
    }
    run.cut_variance += series.cut_variance * seconds / all_s;
  }
  run.work = fit_work_model(time_shares, work);
  run.per_step.noise = variance_of_sum(by_step);
  if (run.per_sample) run.per_sample->noise = variance_of_sum(by_sample);
  if (run.per_token) run.per_token->noise = variance_of_sum(by_token);
}

bool has_dropped_steps(const Rank& rank) {
  return std::ranges::any_of(rank.processes, [](const Process& process) { return process.timeline.has_gaps; });
}

ComparedRun::Padding padding_of(const Job& job, const Rates& rates) {
  using enum ComparedRun::Padding;
  if (rates.unpadded_tokens_per_s) return left_out;
  const LoopHabits& habits = job.ranks.front().processes.back().timeline.habits;
  return habits.first_batch_size > 0 && !habits.has_given_tokens ? none_seen : unknown;
}

}  // namespace

ComparedRun to_compare(std::string name, const Job& job, const Report& report) {
  if (!report.figures.measured) throw Error("it has no steps to measure. " + report.unknown.at("step_ms"));
  const Measured measured = report.figures.measured->without_tracing();
  if (measured.seconds <= 0) throw Error("its steps took no time; call step() after each step's work");

  ComparedRun run;
  run.name = std::move(name);
  run.verdict = report.verdict();
  run.status = report.status;
  run.steps = report.figures.steps;
  run.was_restarted = report.figures.restarts > 0;
  run.lacks_ranks = !report.missing_ranks.empty();
  run.lacks_steps = std::ranges::any_of(job.ranks, has_dropped_steps);
  run.setup = report.setup;
  if (!report.command.empty()) run.setup["command"].insert(report.command);
  run.per_step.seconds = measured.seconds / measured.steps;
  const auto cost_at = [&](std::optional<double> known_rate) -> std::optional<UnitCost> {
    const double rate = known_rate.value_or(0);
    // The work of a missing rank would be missing from the rate, and pass for a slowdown.
    if (rate <= 0 || run.lacks_ranks) return std::nullopt;
    return UnitCost{.seconds = measured.seconds / report.figures.measured->seconds / rate, .noise = std::nullopt};
  };
  run.per_sample = cost_at(measured.throughput.samples_per_s);
  run.per_token = cost_at(measured.throughput.real_tokens_per_s());
  run.padding = padding_of(job, measured.throughput);
  for (const log::Phase phase : log::phases) {
    const double share = measured.phase(phase).share;
    if (share > 0 || report.is_known(phase)) run.phase_shares[index_of(phase)] = share;
  }
  run.lines = report.lines;
  add_noise(job, report, run);
  return run;
}

}  // namespace stepwatch::analysis
