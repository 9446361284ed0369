#include "base/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace stepwatch {
namespace {

/// Moves those that pass to the front, and returns how many they are. Step times are in no order that a processor could
/// predict, so this has no branch, unlike std::partition.
std::size_t move_to_front(std::span<double> values, auto test) {
  std::size_t count = 0;
  for (double& place : values) {
    const double value = std::exchange(place, values[count]);
    values[count] = value;
    count += static_cast<std::size_t>(test(value));
  }
  return count;
}

/// Finds rising percentiles, each among the values that the one before has left above it.
class RisingPercentiles {
 public:
  explicit RisingPercentiles(std::span<double> values) : values_(values), unsorted_(values.begin()) {}

  double at(double percent) {
    const PercentilePlace place{values_.size(), percent};
    const auto lower = values_.begin() + static_cast<std::ptrdiff_t>(place.lower);
    select_nth({unsorted_, values_.end()}, static_cast<std::size_t>(lower - unsorted_));
    unsorted_ = lower;
    if (place.fraction == 0) return *lower;
    const double upper =
        std::reduce(lower + 1, values_.end(), lower[1], [](double a, double b) { return std::min(a, b); });
    return place.between(*lower, upper);
  }

 private:
  std::span<double> values_;
  std::span<double>::iterator unsorted_;
};

}  // namespace

void select_nth(std::span<double> values, std::size_t nth) {
  constexpr std::size_t sample_size = 15;
  constexpr int max_rounds = 64;
  for (int round = 0; round < max_rounds && values.size() > 8 * sample_size; ++round) {
    std::array<double, sample_size> sample{};
    for (std::size_t i = 0; i < sample_size; ++i) sample[i] = values[((2 * i) + 1) * values.size() / (2 * sample_size)];
    auto* const middle = sample.begin() + (nth * sample_size / values.size());
    std::ranges::nth_element(sample, middle);

    std::size_t before = move_to_front(values, [pivot = *middle](double value) { return value < pivot; });
    if (nth < before) {
      values = values.first(before);
      continue;
    }
    if (before == 0) before = move_to_front(values, [pivot = *middle](double value) { return value == pivot; });
    if (nth < before) return;
    values = values.subspan(before);
    nth -= before;
  }
  // Few are left, or the pivots have been poor.
  std::ranges::nth_element(values, values.begin() + static_cast<std::ptrdiff_t>(nth));
}

PercentilePlace::PercentilePlace(std::size_t count, double percent) {
  const double position = static_cast<double>(count - 1) * (percent / 100);
  lower = static_cast<std::size_t>(position);
  fraction = position - std::floor(position);
}

/// From the nearer end, as NumPy does, so that rounding never leaves the interval.
double PercentilePlace::between(double low, double high) const {
  return fraction < 0.5 ? low + ((high - low) * fraction) : high - ((high - low) * (1 - fraction));
}

double percentile(std::span<double> values, double percent) { return RisingPercentiles{values}.at(percent); }

Distribution distribution_of(std::span<double> values) {
  RisingPercentiles percentiles{values};
  Distribution found{.mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size())};
  for (const auto& [percent, value] : reported_percentiles) found.*value = percentiles.at(percent);
  found.max = percentiles.at(100);
  return found;
}

}  // namespace stepwatch
