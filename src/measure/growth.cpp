#include "measure/growth.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "base/spill_vector.hpp"
#include "base/statistics.hpp"

namespace stepwatch::analysis {
namespace {

/// Growth is judged on this many parts of a series, after early ones in which caches and allocators fill.
constexpr std::size_t growth_parts = 6;
constexpr std::size_t growth_early_parts = 2;
/// The lowest of fewer readings is no floor.
constexpr std::size_t growth_readings_a_part = 3;
/// The readings below this percentile show how much a floor varies by chance.
constexpr double growth_floor_percent = 10;
/// A part that moves by less than this share of the mean rise is a pause. Memory comes in blocks, so one may occur.
constexpr double growth_flat_ratio = 0.25;
constexpr std::size_t growth_max_pauses = 1;
/// The last parts rise by at least this share of the mean. A cache that follows the largest batch so far stays below.
constexpr double growth_late_ratio = 0.75;

constexpr std::size_t climb_parts = 3;
/// Batches that are on their way make smaller dips than this.
constexpr double climb_dip_ratio = 0.8;

}  // namespace

std::optional<Growth> sustained_growth(std::span<const Reading> readings) {
  // The series is cut into parts, and each stands for its lowest reading: what is freed again is no growth.
  constexpr std::size_t parts = growth_parts;
  if (readings.empty()) return std::nullopt;
  // By time, since readings get rarer as a run goes on.
  const std::int64_t part_ns =
      (readings.back().time_ns - readings.front().time_ns) / std::int64_t{parts + growth_early_parts};
  std::array<double, parts> floors{};
  std::array<std::int64_t, parts> floor_times_ns{};
  Growth growth;
  double swing = 0;
  std::int64_t begin_ns = readings.back().time_ns;
  for (std::size_t i = parts; i-- > 0;) {
    begin_ns -= part_ns;
    const auto first = std::ranges::upper_bound(readings, begin_ns, {}, &Reading::time_ns);
    const std::span<const Reading> part{first, readings.end()};
    if (part.size() < growth_readings_a_part) return std::nullopt;
    const Reading floor = std::ranges::min(part, {}, &Reading::value);
    floors[i] = floor.value;
    floor_times_ns[i] = floor.time_ns;
    SpillVector<double> values(part.size());
    std::ranges::transform(part, values.begin(), &Reading::value);
    if (i == parts - 1) growth.latest_top = std::ranges::max(values);
    swing += percentile(values, growth_floor_percent) - floor.value;
    readings = readings.first(readings.size() - part.size());
  }
  growth.amount = floors.back() - floors.front();
  growth.seconds = to_seconds(floor_times_ns.back() - floor_times_ns.front());
  if (growth.amount <= 0 || growth.seconds <= 0) return std::nullopt;

  // Among thousands of ranks some floor rises by chance, but by less than the parts' lowest readings differ in all.
  if (growth.amount < swing) return std::nullopt;

  const double mean_rise = growth.amount / (parts - 1);
  std::size_t pauses = 0;
  for (std::size_t i = 1; i < parts; ++i) {
    const double rise = (floors[i] - floors[i - 1]) / mean_rise;
    if (rise < -growth_flat_ratio) return std::nullopt;
    if (rise < growth_flat_ratio) ++pauses;
  }
  const double late_rise = (floors[parts - 1] - floors[parts - 3]) / 2;
  if (pauses > growth_max_pauses || late_rise < growth_late_ratio * mean_rise) {
    return std::nullopt;
  }
  return growth;
}

std::optional<std::span<const Reading>> steady_climb(std::span<const Reading> readings) {
  const auto rise_of = [](std::span<const Reading> part) {
    return part.empty() ? 0 : part.back().value - part.front().value;
  };
  const auto falls = [](const Reading& one, const Reading& next) { return next.value < climb_dip_ratio * one.value; };
  std::span<const Reading> climb;
  while (!readings.empty()) {
    const auto fall = std::ranges::adjacent_find(readings, falls);
    const std::span<const Reading> stretch{readings.begin(), fall == readings.end() ? fall : fall + 1};
    // The first may be from before the process had settled.
    if (rise_of(stretch.subspan(1)) > rise_of(climb)) climb = stretch.subspan(1);
    readings = readings.subspan(stretch.size());
  }
  if (climb.size() <= climb_parts) return std::nullopt;
  for (std::size_t part = 0; part < climb_parts; ++part) {
    const std::size_t begin = part * (climb.size() - 1) / climb_parts;
    const std::size_t end = (part + 1) * (climb.size() - 1) / climb_parts;
    if (climb[end].value - climb[begin].value < growth_flat_ratio * rise_of(climb) / climb_parts) return std::nullopt;
  }
  return climb;
}

}  // namespace stepwatch::analysis
