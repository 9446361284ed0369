#include <algorithm>
#include <cmath>

#include "measure/charts/step_axis.hpp"
#include "measure/figures.hpp"

namespace stepwatch::analysis {
namespace {

// The number of bins is about twice the root of the number of steps, within these.
constexpr double min_histogram_bins = 12;
constexpr double max_histogram_bins = 60;
/// The bins reach this far below the median, and this far above p99. Beyond, a few steps would squeeze the rest.
constexpr double reach_below = 16;
constexpr double reach_above = 1.15;
/// Steps that are all alike still need a range to stand in.
constexpr double min_range_ratio = 1.1;

}  // namespace

Histogram histogram_of(const Job& job, const Distribution& step_ms) {
  constexpr double nanosecond_ms = 1e-6;
  double low = step_ms.max;
  double steps = 0;
  for_each_measured_ms(job.ranks, [&](double ms) {
    low = std::min(low, ms);
    ++steps;
  });
  low = std::max({low, step_ms.p50 / reach_below, nanosecond_ms});
  const double high = std::max(std::min(step_ms.max, reach_above * step_ms.p99), min_range_ratio * low);
  const double bins = std::floor(std::clamp(2 * std::sqrt(steps), min_histogram_bins, max_histogram_bins));

  Histogram histogram;
  for (int i = 0; i < bins; ++i) histogram.edges_ms.push_back(low * std::pow(high / low, i / bins));
  histogram.edges_ms.push_back(high);
  histogram.has_outliers = step_ms.max > high;
  if (histogram.has_outliers) histogram.edges_ms.push_back(step_ms.max);
  histogram.counts.resize(histogram.edges_ms.size() - 1);
  const auto inner_edges = std::span{histogram.edges_ms}.subspan(1, histogram.counts.size() - 1);
  for_each_measured_ms(job.ranks, [&](double ms) {
    ++histogram.counts[static_cast<std::size_t>(std::ranges::upper_bound(inner_edges, ms) - inner_edges.begin())];
  });
  return histogram;
}

}  // namespace stepwatch::analysis
