// The exact percentiles of very many values, in one pass that keeps few of them. A sample tells roughly where each
// percentile lies. Values in that band are kept, and the others only counted.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "base/spill_vector.hpp"
#include "base/statistics.hpp"

namespace stepwatch {

class StreamedDistribution {
 public:
  /// A sample of this size is off by a sixth of the bands' reach.
  static constexpr std::size_t sample_size = 100'000;

  /// `sample` is not empty, and gets reordered.
  explicit StreamedDistribution(std::span<double> sample);

  void add(double value);
  /// What `distribution_of` gives for all that were added, of which there must be some. Nothing if the sample misled.
  std::optional<Distribution> finish() &&;

 private:
  /// Its ends are only counted, since most values may be equal to one.
  struct Band {
    double low = 0;
    double high = 0;
    std::size_t below = 0;
    std::size_t up_to_low = 0;
    std::size_t up_to_high = 0;
    SpillVector<double> between;

    std::optional<double> nth(std::size_t index);
  };

  std::array<Band, reported_percentiles.size()> bands_;
  std::size_t count_ = 0;
  double sum_ = 0;
  double max_ = 0;
};

}  // namespace stepwatch
