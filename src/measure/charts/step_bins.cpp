#include <algorithm>

#include "measure/charts/step_axis.hpp"

#include "base/sweeper.hpp"

namespace stepwatch::analysis {
namespace {

/// Several for each pixel of a wide screen, so that zooming shows more.
constexpr std::size_t max_step_bins = 6000;

/// One step, over the ranks that took it.
struct StepOfRanks {
  float ranks = 0;
  float longest_ms = 0;
  float longest_work_s = 0;
  std::uint32_t longest_worker = 0;  ///< Among the attempt's members.
};

SpillVector<StepOfRanks> steps_of(const AttemptOnAxis& attempt) {
  SpillVector<StepOfRanks> steps(attempt.range.steps);
  for (std::uint32_t m = 0; m < attempt.members.size(); ++m) {
    const Timeline& timeline = attempt.members[m].process->timeline;
    for (const StepMatch& match : attempt.alignment.matches(attempt.members[m])) {
      for (std::size_t i = 0; i < match.count; ++i) {
        StepOfRanks& step = steps[match.place + i];
        ++step.ranks;
        if (attempt.compared(match.place + i)) continue;  // The lockstep has the rest.
        const auto ms = static_cast<float>(1e3 * to_seconds(timeline.duration_ns(match.index + i)));
        step.longest_ms = std::max(step.longest_ms, ms);
        const float work_s = work_of(timeline.steps[match.index + i].phase_s);
        if (work_s >= step.longest_work_s) std::tie(step.longest_work_s, step.longest_worker) = std::pair{work_s, m};
      }
    }
  }
  return steps;
}

void add_mean_phases(const AttemptOnAxis& attempt, std::span<const StepOfRanks> steps, Charts& charts) {
  const std::size_t width = charts.binning.width;
  for (const Member& member : attempt.members) {
    for (const StepMatch& match : attempt.alignment.matches(member)) {
      for (std::size_t i = match.place; i < match.end_place(); ++i) {
        const Step& step = member.process->timeline.steps[match.index + (i - match.place)];
        const std::size_t index = (attempt.range.place + i) / width;
        const auto steps_in_bin = static_cast<float>(std::min(width, charts.steps - (index * width)));
        const float weight_ms = 1e3F / (steps[i].ranks * steps_in_bin);
        StepBin& bin = charts.bins[index];
        for (std::size_t p = 0; p < log::phase_count; ++p) bin.phase_ms[p] += weight_ms * step.phase_s[p];
      }
    }
  }
}

void add_longest_steps(const AttemptOnAxis& attempt, std::span<const StepOfRanks> steps, std::int64_t start_unix_ns,
                       double spike_ms, Charts& charts) {
  const auto since_start_s = [&](std::size_t step) {
    return to_seconds(attempt.lead().unix_origin_ns() - start_unix_ns + attempt.lead().begin_ns(step));
  };
  for (std::size_t i = 0; i < attempt.range.steps; ++i) {
    const std::size_t place = attempt.range.place + i;
    StepBin& bin = charts.bins[place / charts.binning.width];
    const bool is_first = place % charts.binning.width == 0;
    const auto compared = attempt.compared(i);
    const float ms = compared ? 1e3F * attempt.common->length_s(*compared) : steps[i].longest_ms;
    bin.last_number = attempt.lead().number(i);
    if (is_first) {
      bin.first_number = bin.last_number;
      bin.begin_s = since_start_s(i);
    }
    if (is_first || ms > bin.longest_ms) {
      bin.longest_place = place;
      bin.longest_number = bin.last_number;
      bin.longest_ms = ms;
    }
    bin.has_spike = bin.has_spike || (i >= attempt.range.warmup && ms >= spike_ms);
  }
  charts.seconds = since_start_s(attempt.range.steps);
}

/// Of the rank that worked longest, since the others only waited for it.
StepPhases phases_of_last(const AttemptOnAxis& attempt, std::span<const StepOfRanks> steps, std::size_t step) {
  if (const auto compared = attempt.compared(step)) {
    return attempt.common->phases(attempt.common->last_in(*compared), *compared);
  }
  const Member& last = attempt.members[steps[step].longest_worker];
  const auto index = attempt.alignment.index(last, step);
  return index ? last.process->timeline.steps[*index].phase_s : StepPhases{};
}

log::Phase slow_phase_of(StepPhases over_s, const Summary& summary) {
  for (std::size_t p = 0; p < log::phase_count; ++p) {
    if (over_s[p] == 0) over_s[p] = -std::numeric_limits<float>::infinity();
    if (summary.figures.measured) over_s[p] -= static_cast<float>(summary.figures.measured->phases[p].mean_ms / 1e3);
  }
  return static_cast<log::Phase>(std::ranges::max_element(over_s) - over_s.begin());
}

std::size_t place_of(std::span<const AttemptOnAxis> attempts, const SlowStep& slow) {
  const auto has_it = [&slow](const AttemptOnAxis& attempt) {
    return attempt.common != nullptr && attempt.common->number == slow.attempt;
  };
  return std::ranges::find_if(attempts, has_it)->range.place + slow.index;
}

}  // namespace

void add_step_bins(std::span<const AttemptOnAxis> attempts, const Summary& summary, Charts& charts) {
  charts.binning = binning_of(charts.steps, max_step_bins);
  charts.bins.resize(charts.binning.count);
  const Timeline& first = attempts.front().lead();
  const auto& measured = summary.figures.measured;
  const double spike_ms = measured ? slow_step_ratio * measured->step_ms.p50 : std::numeric_limits<double>::infinity();
  for (const AttemptOnAxis& attempt : attempts) {
    const SpillVector<StepOfRanks> steps = steps_of(attempt);
    add_mean_phases(attempt, steps, charts);
    add_longest_steps(attempt, steps, first.unix_origin_ns() + first.first_step_begin_ns, spike_ms, charts);
    const std::size_t last_bin = (attempt.range.place + attempt.range.steps - 1) / charts.binning.width;
    for (std::size_t i = attempt.range.place / charts.binning.width; i <= last_bin; ++i) {
      note_jump(charts.binning.width * sizeof(Step));
      StepBin& bin = charts.bins[i];
      bin.has_checkpoint = bin.phase_ms[index_of(log::Phase::checkpoint)] > 0;
      if (bin.longest_place < attempt.range.place) continue;
      bin.longest_phase =
          slow_phase_of(phases_of_last(attempt, steps, bin.longest_place - attempt.range.place), summary);
    }
  }

  std::ranges::copy_if(log::phases, std::back_inserter(charts.phases), [&charts](log::Phase phase) {
    return std::ranges::any_of(charts.bins, [phase](const StepBin& bin) { return bin.phase_ms[index_of(phase)] > 0; });
  });
  for (const SlowStep& slow : summary.slowest_steps) charts.slowest_places.push_back(place_of(attempts, slow));
}

}  // namespace stepwatch::analysis
