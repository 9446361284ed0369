#include "diagnose/trend.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "base/statistics.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

constexpr std::size_t min_steps_a_part = 3;
/// A busy machine or a warm chip slows steps by less than this.
constexpr double step_climb_ratio = 1.3;
/// Nor does it slow one phase this much more than the others.
constexpr double phase_climb_ratio = 2;
/// Falling back by more than this share of the whole rise is wandering.
constexpr double relapse_ratio = 0.3;
/// If this share of the rise comes at once, or in two jumps, something changed; nothing is piling up.
constexpr double jump_ratio = 0.7;

using Levels = std::array<double, trend_parts>;

std::size_t part_begin(const Segment& segment, std::size_t part) {
  return segment.begin + (part * segment.size() / trend_parts);
}

double regular_seconds(const Step& step) {
  double seconds = 0;
  for (const log::Phase phase : regular_phases) seconds += step.phase_s[index_of(phase)];
  return seconds;
}

/// The median of a step's `measure` in that part.
double level_of(const Segment& segment, std::size_t part, const auto& measure) {
  const std::size_t begin = part_begin(segment, part);
  SpillVector<double> values(part_begin(segment, part + 1) - begin);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = measure(segment.at(begin + i));
  return percentile(values, 50);
}

Levels levels_of(const Segment& segment, const auto& measure) {
  Levels levels{};
  for (std::size_t part = 0; part < levels.size(); ++part) levels[part] = level_of(segment, part, measure);
  return levels;
}

double rise_of(const Levels& levels) { return levels.back() - levels.front(); }

double ratio_of(const Levels& levels) { return levels.front() > 0 ? levels.back() / levels.front() : 0; }

/// Whether the slope of a line through the values is three of its standard errors, or more.
bool clearly_rises(std::span<const double> values) {
  constexpr double min_errors = 3;
  const auto count = static_cast<double>(values.size());
  if (count < 4) return false;
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double covariance = 0;
  double squares = 0;
  for (double place = (1 - count) / 2; const double value : values) {
    covariance += place++ * (value - mean);
    squares += (value - mean) * (value - mean);
  }
  const double explained = covariance * covariance / (count * ((count * count) - 1) / 12);
  return covariance > 0 && explained * (count - 2) >= min_errors * min_errors * (squares - explained);
}

/// Of the sizes that were looked at. Lengths that are only random give 1.
double growth_of_tensors(const Segment& segment) {
  const std::span<const Reading> all = segment.timeline().habits.input_sizes;
  const auto first_after = [&all](std::int64_t time_ns) {
    return std::ranges::upper_bound(all, time_ns, {}, &Reading::time_ns);
  };
  const std::span<const Reading> sizes{first_after(segment.timeline().begin_ns(segment.index(segment.begin))),
                                       first_after(segment.at(segment.end - 1).end_ns)};
  SpillVector<double> values;
  std::ranges::transform(sizes, std::back_inserter(values), &Reading::value);
  if (!clearly_rises(values)) return 1;
  const std::size_t part = std::max<std::size_t>(values.size() / trend_parts, 1);
  const double first = percentile(std::span{values}.first(part), 50);
  return first > 0 ? percentile(std::span{values}.last(part), 50) / first : 1;
}

/// From the first part to the last, by the counts or by the model's tensors.
double input_growth_of(const Segment& segment) {
  const auto work = [](const Step& step) { return step.counts.tokens.otherwise(step.counts.samples).or_zero(); };
  const double first = level_of(segment, 0, work);
  return std::max(first > 0 ? level_of(segment, trend_parts - 1, work) / first : 0, growth_of_tensors(segment));
}

/// Two parts back, since a jump may fall in the middle of one.
std::size_t part_before_jump(std::size_t part) { return part < 2 ? 0 : part - 2; }

std::optional<std::size_t> jump_in(const Levels& seconds) {
  Levels rises{};
  std::ranges::transform(std::span{seconds}.subspan(1), seconds, rises.begin(), std::minus{});
  std::ranges::sort(rises, std::greater{});
  if (rises[0] + rises[1] <= jump_ratio * rise_of(seconds)) return std::nullopt;
  return std::ranges::max(std::views::iota(std::size_t{1}, seconds.size()), {},
                          [&](std::size_t part) { return seconds[part] - seconds[part_before_jump(part)]; });
}

/// The shape is that of `seconds`, and the figures are those that were `measured`.
std::optional<Climb> climb_in(const Segment& segment, const Levels& seconds, const Levels& measured) {
  double highest = seconds.front();
  for (const double level : std::span{seconds}.subspan(1)) {
    if (highest - level > relapse_ratio * rise_of(seconds)) return std::nullopt;
    highest = std::max(highest, level);
  }
  // The first part has drifted already, by half of what a part does.
  const double start_s = std::max(seconds.front() - (std::max(seconds[2] - seconds[0], 0.0) / 4), seconds.front() / 2);
  const double mean_s = std::reduce(seconds.begin(), seconds.end()) / trend_parts;
  const auto jump = jump_in(seconds);
  return Climb{.phase = std::nullopt,
               .from_s = measured[jump ? part_before_jump(*jump) : 0],
               .to_s = measured[jump.value_or(trend_parts - 1)],
               .lost_s = (mean_s - start_s) * static_cast<double>(segment.size()),
               .jump = jump ? std::optional{part_begin(segment, *jump)} : std::nullopt};
}

/// A shared machine's changes of speed can hide a rise of the whole step, but they don't single out one phase. So the
/// rest of each step is the yardstick.
std::optional<Climb> climb_of_phase(const Segment& segment, log::Phase phase, const Levels& step_s) {
  const auto seconds = [phase](const Step& step) { return step.phase_s[index_of(phase)]; };
  // Most phases end where they began, which two parts of the ten show.
  const double first_s = level_of(segment, 0, seconds);
  if (first_s <= 0 || level_of(segment, trend_parts - 1, seconds) / first_s < phase_climb_ratio) return std::nullopt;

  const Levels phase_s = levels_of(segment, seconds);
  // Time that only moves here from a wait in another phase costs nothing.
  const bool slows_steps = rise_of(step_s) >= threshold::main_reason_share * rise_of(phase_s);
  if (!slows_steps) return std::nullopt;
  Levels rest_s{};
  std::ranges::transform(step_s, phase_s, rest_s.begin(), std::minus{});
  const double usual_rest_s = percentile(rest_s, 50);
  const Levels even_s = levels_of(segment, [&](const Step& step) {
    const double own_s = step.phase_s[index_of(phase)];
    const double others_s = regular_seconds(step) - own_s;
    return others_s > 0 ? usual_rest_s * own_s / others_s : own_s;
  });
  auto climb = ratio_of(even_s) >= phase_climb_ratio ? climb_in(segment, even_s, phase_s) : std::nullopt;
  if (climb) climb->phase = phase;
  return climb;
}

}  // namespace

Trend trend_of(const Segment& segment) {
  if (segment.size() < trend_parts * min_steps_a_part) return {};
  const Levels step_s = levels_of(segment, regular_seconds);
  const bool step_grows = ratio_of(step_s) >= step_climb_ratio;
  // Attention's work grows with the square of the length.
  if (const double growth = input_growth_of(segment);
      growth >= step_climb_ratio && ratio_of(step_s) <= step_climb_ratio * growth * growth) {
    return {.climb = std::nullopt, .input_growth = step_grows ? std::optional{growth} : std::nullopt};
  }
  std::optional<Climb> best = step_grows ? climb_in(segment, step_s, step_s) : std::nullopt;
  if (best && !best->jump) return {.climb = best, .input_growth = std::nullopt};
  const double segment_s =
      std::reduce(step_s.begin(), step_s.end()) * static_cast<double>(segment.size()) / trend_parts;
  // A steady climb says more than a jump, and a jump says more with its phase.
  const auto merit = [](const Climb& climb) { return std::tuple{!climb.jump, climb.phase.has_value(), climb.lost_s}; };
  for (const log::Phase phase : regular_phases) {
    const auto climb = climb_of_phase(segment, phase, step_s);
    const bool matters = climb && climb->lost_s >= threshold::note_share * segment_s;
    if (matters && (!best || merit(*climb) > merit(*best))) best = climb;
  }
  return {.climb = best, .input_growth = std::nullopt};
}

}  // namespace stepwatch::analysis
