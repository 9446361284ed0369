#include "base/streamed_distribution.hpp"

#include <algorithm>

namespace stepwatch {

StreamedDistribution::StreamedDistribution(std::span<double> sample) {
  constexpr double reach_percent = 1;
  for (std::size_t i = 0; i < bands_.size(); ++i) {
    bands_[i].low = percentile(sample, reported_percentiles[i].percent - reach_percent);
    bands_[i].high = percentile(sample, reported_percentiles[i].percent + reach_percent);
  }
}

void StreamedDistribution::add(double value) {
  max_ = count_++ == 0 ? value : std::max(max_, value);
  sum_ += value;
  for (Band& band : bands_) {
    band.below += static_cast<std::size_t>(value < band.low);
    band.up_to_low += static_cast<std::size_t>(value <= band.low);
    band.up_to_high += static_cast<std::size_t>(value <= band.high);
    if (std::min(value - band.low, band.high - value) > 0) band.between.push_back(value);
  }
}

std::optional<double> StreamedDistribution::Band::nth(std::size_t index) {
  if (index < below || index >= up_to_high) return std::nullopt;
  if (index < up_to_low) return low;
  if (index - up_to_low >= between.size()) return high;
  select_nth(between, index - up_to_low);
  return between[index - up_to_low];
}

std::optional<Distribution> StreamedDistribution::finish() && {
  Distribution found{.mean = sum_ / static_cast<double>(count_), .max = max_};
  for (std::size_t i = 0; i < bands_.size(); ++i) {
    const PercentilePlace place{count_, reported_percentiles[i].percent};
    const auto lower = bands_[i].nth(place.lower);
    const auto upper = bands_[i].nth(std::min(place.lower + 1, count_ - 1));
    if (!lower || !upper) return std::nullopt;
    found.*reported_percentiles[i].value = place.between(*lower, *upper);
  }
  return found;
}

}  // namespace stepwatch
