// Timing an iterator item by item.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::tuner {

/// Times are passed in, as seconds on any one clock.
class Laps {
 public:
  Laps(std::size_t count, std::size_t warmup, double deadline_s)
      : wanted_{count == 0 ? 0 : count + warmup}, warmup_{warmup}, deadline_s_{deadline_s} {}

  /// Whether to fetch another item, whose lap then starts. The first is fetched however late it is.
  bool begin(double now_s);
  void end(double now_s) { seconds_.push_back(now_s - begun_s_); }

  [[nodiscard]] std::size_t fetched() const { return seconds_.size(); }
  /// The laps after warm-up. If it never ended, they are all that there is.
  [[nodiscard]] std::vector<double> seconds() const;

 private:
  std::size_t wanted_;
  std::size_t warmup_;
  double deadline_s_;
  double begun_s_ = 0;
  std::vector<double> seconds_;
};

/// Percentiles are NumPy's "nearest". All are NaN without laps.
struct LapFigures {
  double mean_s = 0;
  double p1_s = 0;
  double p5_s = 0;
  double p95_s = 0;
  double p99_s = 0;
};

LapFigures figures_of(std::span<const double> seconds);

/// In the words of detectron2's benchmark.
std::string log_line(std::string_view label, const LapFigures& figures);

/// Whether a fetch that has lasted `waited_s` when the time limit is reached is stuck, rather than slow.
bool is_stuck(double waited_s, double longest_so_far_s, double limit_s);

/// How much of a time limit is kept for ending the loader's processes.
double ending_margin_s(double limit_s);

/// A line that fits a terminal of `columns`.
std::string progress_line(std::string_view label, double share, std::size_t columns);

}  // namespace stepwatch::tuner
