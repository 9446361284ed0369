#include "tuner/laps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/terminal.hpp"
#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {

bool Laps::begin(double now_s) {
  begun_s_ = now_s;
  return seconds_.size() < wanted_ && (seconds_.empty() || now_s < deadline_s_);
}

std::vector<double> Laps::seconds() const {
  const std::size_t skipped = seconds_.size() > warmup_ ? warmup_ : 0;
  return {seconds_.begin() + static_cast<std::ptrdiff_t>(skipped), seconds_.end()};
}

LapFigures figures_of(std::span<const double> seconds) {
  std::vector<double> sorted{seconds.begin(), seconds.end()};
  if (sorted.empty()) sorted.push_back(std::numeric_limits<double>::quiet_NaN());
  std::ranges::sort(sorted);
  const auto count = static_cast<double>(sorted.size());
  const auto nearest = [&](double percent) {
    return sorted[static_cast<std::size_t>(std::nearbyint((count - 1) * (percent / 100)))];
  };
  return {.mean_s = std::reduce(sorted.begin(), sorted.end()) / count,
          .p1_s = nearest(1),
          .p5_s = nearest(5),
          .p95_s = nearest(95),
          .p99_s = nearest(99)};
}

std::string log_line(std::string_view label, const LapFigures& figures) {
  if (std::isnan(figures.mean_s)) return fmt::format("{}: nothing was timed.", label);
  return fmt::format("{}: avg={:.1f} it/s, p1={:.2g}s, p5={:.2g}s, p95={:.2g}s, p99={:.2g}s.", label,
                     1 / figures.mean_s, figures.p1_s, figures.p5_s, figures.p95_s, figures.p99_s);
}

bool is_stuck(double waited_s, double longest_so_far_s, double limit_s) {
  return waited_s >= threshold::stuck_factor * longest_so_far_s &&
         waited_s >=
             std::clamp(threshold::stuck_share * limit_s, threshold::shortest_stuck_s, threshold::longest_stuck_s);
}

double ending_margin_s(double limit_s) {
  return std::min(threshold::ending_share * limit_s, threshold::longest_ending_s);
}

std::string progress_line(std::string_view label, double share, std::size_t columns) {
  const std::string line =
      fmt::format("{:3.0f}% |{}| {}", 100 * std::clamp(share, 0.0, 1.0), bar(share), printable(label));
  return fitted(line, std::max<std::size_t>(columns, 3) - 1);  // The last column would wrap.
}

}  // namespace stepwatch::tuner
