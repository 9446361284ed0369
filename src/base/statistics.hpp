#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace stepwatch {

/// What std::nth_element does, only quicker.
void select_nth(std::span<double> values, std::size_t nth);

/// Bit for bit what NumPy's default method gives. `values` is not empty, and gets reordered.
double percentile(std::span<double> values, double percent);

struct Distribution {
  double mean = 0;
  double p50 = 0;
  double p90 = 0;
  double p95 = 0;
  double p99 = 0;
  double max = 0;

  /// With their public names.
  [[nodiscard]] std::array<std::pair<const char*, double>, 6> named() const {
    return {{{"mean", mean}, {"p50", p50}, {"p90", p90}, {"p95", p95}, {"p99", p99}, {"max", max}}};
  }
};

struct ReportedPercentile {
  double percent;
  double Distribution::* value;
};
inline constexpr auto reported_percentiles =
    std::to_array<ReportedPercentile>({{.percent = 50, .value = &Distribution::p50},
                                       {.percent = 90, .value = &Distribution::p90},
                                       {.percent = 95, .value = &Distribution::p95},
                                       {.percent = 99, .value = &Distribution::p99}});

/// Where a percentile lies among so many sorted values.
struct PercentilePlace {
  PercentilePlace(std::size_t count, double percent);

  /// Of the value at `lower`, and the next.
  [[nodiscard]] double between(double low, double high) const;

  std::size_t lower = 0;
  double fraction = 0;
};

/// `values` is not empty, and gets reordered.
Distribution distribution_of(std::span<double> values);

/// The first of a map's entries with the largest value, or its end if it is empty.
template <typename Map>
auto max_by_value(const Map& map) {
  return std::ranges::max_element(map, {}, &Map::value_type::second);
}

}  // namespace stepwatch
