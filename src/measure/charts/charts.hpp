// A run, cut down to what charts can show in a file of bounded size.
//
// All of it lies on one axis: the job's steps in the order taken, through any restarts. A step's *place* counts along
// that axis from 0. Where there are too many, neighbours share a bin, which keeps their worst beside their mean.
// Times are in milliseconds, and what is unknown is NaN.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "measure/summary.hpp"

namespace stepwatch::analysis {

inline constexpr float unknown_value = std::numeric_limits<float>::quiet_NaN();

struct Binning {
  std::size_t width = 1;  ///< In steps. The last bin may have fewer.
  std::size_t count = 0;
};

/// The finest with no more than `max_bins`, or than one.
Binning binning_of(std::size_t steps, std::size_t max_bins);

/// Where on the axis an attempt's steps are.
struct AttemptRange {
  std::size_t place = 0;
  std::size_t steps = 0;
  std::size_t warmup = 0;
};

struct StepBin {
  std::uint64_t first_number = 0;
  std::uint64_t last_number = 0;
  double begin_s = 0;                              ///< Since the first step began.
  std::array<float, log::phase_count> phase_ms{};  ///< Means over steps and ranks.
  std::size_t longest_place = 0;
  std::uint64_t longest_number = 0;
  float longest_ms = 0;
  log::Phase longest_phase = log::Phase::other;  ///< In which that step ran furthest over the job's mean.
  bool has_spike = false;
  bool has_checkpoint = false;
};

/// How much longer each rank worked than the median rank, which is how long it could keep the others waiting.
struct LatenessMap {
  Binning binning;
  std::vector<float> mean_ms;   ///< By bin, then by rank. Empty for one rank.
  std::vector<float> worst_ms;  ///< The same. Empty if each step has its own bin.
};

/// Single steps, rank by rank: all if they fit, else the report's slowest and the longest of each bin.
struct KeptSteps {
  std::vector<std::size_t> places;  ///< In order.
  std::vector<std::uint64_t> numbers;
  std::array<std::vector<float>, log::phase_count> phase_ms;  ///< By step, then by rank. Empty if it never occurs.
  std::vector<float> late_ms;                                 ///< The same. Empty for one rank.
};

struct GaugeTrack {
  std::string_view name;
  std::string_view unit;
  // By bin, over its readings and the ranks.
  std::vector<float> mean;
  std::vector<float> min;
  std::vector<float> max;
};

/// Of all ranks' steps after warm-up. The edges rise by a constant ratio, but for a last bin that takes the outliers.
struct Histogram {
  std::vector<double> edges_ms;
  std::vector<std::uint64_t> counts;
  bool has_outliers = false;
};

struct Charts {
  std::size_t steps = 0;
  double seconds = 0;
  std::vector<AttemptRange> attempts;
  std::vector<log::Phase> phases;  ///< Those that occur.
  Binning binning;
  std::vector<StepBin> bins;
  std::vector<std::size_t> slowest_places;  ///< Of each of the report's slowest steps.
  LatenessMap lateness;
  KeptSteps kept;
  Binning gauge_binning;
  std::vector<GaugeTrack> gauges;  ///< Those that were read.
  Histogram histogram;
};

Charts charts_of(const Job& job, const Summary& summary);

}  // namespace stepwatch::analysis
