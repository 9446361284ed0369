#include "measure/figures.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/streamed_distribution.hpp"
#include "base/sweeper.hpp"
#include "job/attempts.hpp"

namespace stepwatch::analysis {
namespace {

using log::Phase;

/// No job updates more often than this on one batch. Longer stretches without a count have batches that we don't see.
constexpr std::size_t max_steps_without_count = 64;
/// Steps that are fewer than this many times a sample are quicker to keep than to stream.
constexpr std::size_t min_streamed_stride = 10;

/// Where one kind of count is kept, at each stage.
struct Counted {
  Count Counts::* count;  ///< Null for generated tokens, which few jobs have, and so no step keeps.
  std::optional<double> Figures::* total;
  std::optional<double> Rates::* rate;
};

constexpr std::array<Counted, 4> counted_kinds{{
    {.count = &Counts::samples, .total = &Figures::samples, .rate = &Rates::samples_per_s},
    {.count = &Counts::tokens, .total = &Figures::tokens, .rate = &Rates::tokens_per_s},
    {.count = &Counts::unpadded_tokens, .total = &Figures::unpadded_tokens, .rate = &Rates::unpadded_tokens_per_s},
    {.count = nullptr, .total = &Figures::generated_tokens, .rate = &Rates::generated_tokens_per_s},
}};

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

double training_seconds(const Measured& measured) {
  double seconds = measured.seconds;
  for (const Phase phase : log::phases_where<log::is_periodic>) seconds -= measured.phase(phase).seconds;
  return seconds;
}

/// Derives the rest from the steps, the seconds and the seconds of each phase.
void complete(Measured& measured, const Distribution& step_ms) {
  measured.step_ms = step_ms;
  // Traced steps are in no percentile, but their time is the run's.
  if (std::ranges::any_of(measured.phases, [](const PhaseTime& phase) { return phase.tracing_s > 0; })) {
    measured.step_ms.mean = 1e3 * measured.seconds / measured.steps;
  }
  // Steps keep their phases in single precision. Scaling takes out that rounding, so that the sums are exact.
  const double phases_s = std::transform_reduce(measured.phases.begin(), measured.phases.end(), 0.0, std::plus{},
                                                std::mem_fn(&PhaseTime::seconds));
  for (PhaseTime& phase : measured.phases) {
    phase.share = ratio(phase.seconds, phases_s);
    phase.seconds = phase.share * measured.seconds;
    phase.mean_ms = 1e3 * phase.seconds / measured.steps;
  }
  measured.throughput.steps_per_s = ratio(measured.steps, measured.seconds);
  measured.training_only.steps_per_s = ratio(measured.steps, training_seconds(measured));
}

double warmup_seconds(const Process& process) { return to_seconds(process.timeline.duration_ns(0, process.warmup)); }

void add_process(const Process& process, double weight, Measured& sum) {
  const auto steps = std::span{process.timeline.steps}.subspan(process.warmup);
  sum.steps += weight * static_cast<double>(steps.size());
  sum.seconds += weight * to_seconds(process.timeline.duration_ns(process.warmup, process.timeline.steps.size()));
  PhaseSeconds phase_s{};
  for (const Step& step : steps) std::ranges::transform(phase_s, step.phase_s, phase_s.begin(), std::plus{});
  for (std::size_t i = 0; i < log::phase_count; ++i) sum.phases[i].seconds += weight * phase_s[i];
  for (const auto& [step, traced] : process.timeline.traced_steps) {
    if (step < process.warmup) continue;
    for (std::size_t i = 0; i < log::phase_count; ++i) {
      sum.phases[i].tracing_s += weight * (process.timeline.steps[step].phase_s[i] - traced.phase_s[i]);
    }
  }
}

/// Of so many steps after warm-up, and not of none.
Distribution step_ms_of(std::span<const Rank> ranks, std::size_t steps) {
  SpillVector<double> values;
  if (const std::size_t stride = steps / StreamedDistribution::sample_size; stride >= min_streamed_stride) {
    std::size_t next = 0;
    for (const Rank& rank : ranks) {
      for (const Process& process : rank.processes) {
        const std::size_t count = process.timeline.steps.size() - process.warmup;
        for (; next < count; next += stride | 1U) {  // Odd, as the periods of a job seldom are.
          note_jump(stride * sizeof(Step));
          values.push_back(static_cast<double>(process.timeline.duration_ns(process.warmup + next)) / 1e6);
        }
        next -= count;
      }
    }
    StreamedDistribution streamed{values};
    for_each_measured_ms(ranks, [&streamed](double ms) { streamed.add(ms); });
    if (const auto found = std::move(streamed).finish()) return *found;
    values.clear();
  }
  for_each_measured_ms(ranks, [&values](double ms) { values.push_back(ms); });
  return distribution_of(values);
}

std::optional<Measured> measure(const Rank& rank) {
  Measured measured;
  for (const Process& process : rank.processes) add_process(process, 1, measured);
  if (measured.steps == 0) return std::nullopt;
  complete(measured, step_ms_of({&rank, 1}, static_cast<std::size_t>(measured.steps)));
  return measured;
}

/// Several steps may share a batch, and leave regular gaps in the counts. But a longer gap at either end means that
/// batches came from elsewhere, as from itertools.cycle, and any rate would be too low.
class CountGaps {
 public:
  void add(bool is_counted) {
    if (!is_counted) {
      ++trailing_;
    } else if (!leading_) {
      leading_ = std::exchange(trailing_, 0);
    } else {
      longest_inner_ = std::max(longest_inner_, std::exchange(trailing_, 0));
    }
  }
  [[nodiscard]] bool are_regular() const {
    return leading_ && longest_inner_ <= max_steps_without_count &&
           std::max(*leading_, trailing_) <= longest_inner_ + 1;
  }

 private:
  std::optional<std::size_t> leading_;
  std::size_t longest_inner_ = 0;
  std::size_t trailing_ = 0;
};

void add_count(const Rank& rank, const Counted& kind, Figures& figures) {
  double total = 0;
  double after_warmup = 0;
  CountGaps gaps;
  for (const Process& process : rank.processes) {
    const Timeline& timeline = process.timeline;
    const auto add = [&](std::size_t step, double count) {
      total += count;
      if (step >= process.warmup) after_warmup += count;
    };
    if (kind.count == nullptr) {
      for (const auto& [time_ns, tokens] : timeline.rollouts.tokens) {
        const std::size_t step = timeline.step_at(time_ns);
        if (step < timeline.steps.size() && time_ns > timeline.first_step_begin_ns) add(step, tokens);
      }
      continue;
    }
    for (std::size_t i = 0; i < timeline.steps.size(); ++i) {
      const Count count = timeline.steps[i].counts.*kind.count;
      gaps.add(count.is_known());
      add(i, count.or_zero());
    }
  }
  if (kind.count == nullptr ? total == 0 : !gaps.are_regular()) return;
  figures.*kind.total = total;
  if (auto& measured = figures.measured) {
    measured->throughput.*kind.rate = ratio(after_warmup, measured->seconds);
    measured->training_only.*kind.rate = ratio(after_warmup, training_seconds(*measured));
  }
}

void add_scaled(std::optional<double>& sum, std::optional<double> value, double factor) {
  if (value) sum = sum.value_or(0) + (*value * factor);
}

/// What each rank's count adds to the job's. Of the ranks that share a batch, perhaps only some load it.
double weight_of(const Counted& kind, const Job& job, std::span<const RankReport> ranks) {
  return job.count_weight(static_cast<std::size_t>(std::ranges::count_if(
      ranks, [&kind](const RankReport& rank) { return rank.figures.steps > 0 && !(rank.figures.*kind.total); })));
}

/// Of the job's measured time, the share in which the rank was one of its ranks.
double presence_of(const Rank& rank, std::span<const double> attempt_s, double job_s) {
  if (rank.attempts.empty()) return 1;
  double seconds = 0;
  for (const std::size_t attempt : rank.attempts) seconds += attempt_s[attempt];
  return ratio(seconds, job_s);
}

/// Times are means over the ranks of each attempt, since an elastic job's attempts differ in size.
std::optional<Measured> measure(const Job& job, std::span<const RankReport> ranks) {
  Measured sum;
  std::vector<double> attempt_s;
  std::size_t steps = 0;
  for (std::vector<Member>& attempt : members_by_attempt(job.ranks)) {
    std::erase_if(attempt, [](const Member& one) { return one.process->warmup == one.process->timeline.steps.size(); });
    const double before_s = sum.seconds;
    for (const auto& [rank_index, process] : attempt) {
      add_process(*process, 1 / static_cast<double>(attempt.size()), sum);
      steps += process->timeline.steps.size() - process->warmup;
    }
    attempt_s.push_back(sum.seconds - before_s);
  }
  if (steps == 0) return std::nullopt;
  for (const Counted& kind : counted_kinds) {
    const double weight = weight_of(kind, job, ranks);
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      const std::optional<Measured>& part = ranks[i].figures.measured;
      if (!part) continue;
      const double factor = weight * presence_of(job.ranks[i], attempt_s, sum.seconds);
      add_scaled(sum.throughput.*kind.rate, part->throughput.*kind.rate, factor);
      add_scaled(sum.training_only.*kind.rate, part->training_only.*kind.rate, factor);
    }
  }
  const std::optional<Measured>& first = ranks.front().figures.measured;
  complete(sum, first && ranks.size() == 1 ? first->step_ms : step_ms_of(job.ranks, steps));
  return sum;
}

/// Before a trace's first step, its GPU was still training.
double startup_seconds(const Timeline& timeline) {
  return timeline.properties.is_imported ? 0 : to_seconds(timeline.first_step_begin_ns);
}

/// The start-up is the first attempt's, and the shutdown the last one's.
void add_unmeasured_times(const Job& job, Figures& sum) {
  std::vector<std::vector<Member>> attempts = members_by_attempt(job.ranks);
  for (std::vector<Member>& attempt : attempts) {
    std::erase_if(attempt, [](const Member& member) { return member.process->timeline.steps.empty(); });
    const auto size = static_cast<double>(attempt.size());
    for (const auto& [rank_index, process] : attempt) {
      const Timeline& timeline = process->timeline;
      sum.warmup_s += warmup_seconds(*process) / size;
      if (&attempt == &attempts.front()) sum.startup_s += startup_seconds(timeline) / size;
      if (&attempt == &attempts.back())
        sum.shutdown_s += to_seconds(timeline.end_ns - timeline.steps.back().end_ns) / size;
    }
  }
}

}  // namespace

Measured Measured::without_tracing() const {
  Measured untraced = *this;
  for (const PhaseTime& time : phases) untraced.seconds -= time.tracing_s;
  if (untraced.seconds == seconds || untraced.seconds <= 0) return *this;
  for (PhaseTime& time : untraced.phases) {
    time.seconds = std::max(time.seconds - std::exchange(time.tracing_s, 0), 0.0);
    time.share = time.seconds / untraced.seconds;
    time.mean_ms = 1e3 * time.seconds / steps;
  }
  untraced.step_ms.mean = 1e3 * untraced.seconds / steps;
  return untraced;
}

Figures figures_of(const Rank& rank) {
  Figures figures;
  figures.restarts = rank.processes.size() - 1;
  for (const Process& process : rank.processes) {
    figures.steps += process.timeline.steps.size();
    figures.warmup_steps += process.warmup;
    figures.warmup_s += warmup_seconds(process);
    figures.dropped_events += process.timeline.dropped_events;
  }
  if (figures.steps == 0) return figures;

  // A rank with steps has them in every attempt: its other processes are helpers.
  const Timeline& first = rank.processes.front().timeline;
  const Process& last = rank.processes.back();
  figures.startup_s = startup_seconds(first);
  figures.wall_s = to_seconds(last.origin_ns + last.timeline.steps.back().end_ns - first.first_step_begin_ns);
  figures.shutdown_s = to_seconds(last.timeline.end_ns - last.timeline.steps.back().end_ns);
  figures.measured = measure(rank);
  figures.lost = lost_time_of(rank, figures);
  for (const Counted& kind : counted_kinds) add_count(rank, kind, figures);
  return figures;
}

Figures figures_of(const Job& job, std::span<const RankReport> ranks) {
  Figures sum;
  for (const RankReport& rank : ranks) {
    const Figures& part = rank.figures;
    sum.restarts = std::max(sum.restarts, part.restarts);
    sum.steps = std::max(sum.steps, part.steps);
    sum.warmup_steps = std::max(sum.warmup_steps, part.warmup_steps);
    sum.wall_s = std::max(sum.wall_s, part.wall_s);
    sum.dropped_events += part.dropped_events;
  }
  for (const Counted& kind : counted_kinds) {
    const double weight = weight_of(kind, job, ranks);
    for (const RankReport& rank : ranks) add_scaled(sum.*kind.total, rank.figures.*kind.total, weight);
  }
  sum.measured = measure(job, ranks);
  add_unmeasured_times(job, sum);
  sum.lost = lost_time_of(job, ranks, sum);
  return sum;
}

}  // namespace stepwatch::analysis
