#include "base/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stepwatch {
namespace {

/// Finds rising percentiles, each among the values that the one before has left above it.
class RisingPercentiles {
 public:
  explicit RisingPercentiles(std::span<double> values) : values_(values), unsorted_(values.begin()) {}

  double at(double percent) {
    const double position = static_cast<double>(values_.size() - 1) * (percent / 100);
    const double fraction = position - std::floor(position);
    const auto lower = values_.begin() + static_cast<std::ptrdiff_t>(position);
    std::nth_element(std::exchange(unsorted_, lower), lower, values_.end());
    if (lower + 1 == values_.end()) return *lower;
    const double upper = *std::min_element(lower + 1, values_.end());
    // From the nearer end, as NumPy does, so that rounding never leaves the interval.
    return fraction < 0.5 ? *lower + ((upper - *lower) * fraction) : upper - ((upper - *lower) * (1 - fraction));
  }

 private:
  std::span<double> values_;
  std::span<double>::iterator unsorted_;
};

}  // namespace

double percentile(std::span<double> values, double percent) { return RisingPercentiles{values}.at(percent); }

Distribution distribution_of(std::span<double> values) {
  RisingPercentiles percentiles{values};
  return {.mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size()),
          .p50 = percentiles.at(50),
          .p90 = percentiles.at(90),
          .p95 = percentiles.at(95),
          .p99 = percentiles.at(99),
          .max = percentiles.at(100)};
}

}  // namespace stepwatch
