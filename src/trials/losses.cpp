#include "trials/losses.hpp"

#include <algorithm>
#include <cmath>

namespace stepwatch::trials {
namespace {

/// bfloat16 has 8 bits, so a loss is off by up to 0.4% from one rounding.
constexpr double max_rounding = 0.01;
/// Rounding grows as training goes on. This is a share of the late loss, or of how far that has fallen if that is less.
constexpr double tolerated_share = 0.2;
/// In standard errors, for the chance of other batches.
constexpr double tolerated_errors = 4;

/// The later half of the steps that both have. One at which the baseline itself overflowed says nothing.
std::vector<std::size_t> late_steps(const Losses& base, const Losses& other) {
  const std::size_t count = std::min(base.size(), other.size());
  std::vector<std::size_t> steps;
  for (std::size_t i = count / 2; i < count; ++i) {
    if (std::isfinite(base[i])) steps.push_back(i);
  }
  return steps;
}

double mean_gap(const Losses& base, const Losses& other) {
  const std::vector<std::size_t> steps = late_steps(base, other);
  double sum = 0;
  for (const std::size_t i : steps) sum += other[i] - base[i];
  return std::abs(sum) / static_cast<double>(std::max<std::size_t>(steps.size(), 1));
}

/// Of that gap, from how the loss varies between batches. A job may take the losses of two models in turn.
double gap_error(const Losses& base, std::span<const std::size_t> steps) {
  double squares = 0;
  for (std::size_t i = 2; i < steps.size(); ++i) squares += std::pow(base[steps[i]] - base[steps[i - 2]], 2);
  return std::sqrt(squares) / static_cast<double>(steps.size());
}

/// Of those that are finite, or zero.
double mean_of(std::span<const double> losses, bool of_sizes = false) {
  double sum = 0;
  double count = 0;
  for (const double loss : losses) {
    if (!std::isfinite(loss)) continue;
    sum += of_sizes ? std::abs(loss) : loss;
    ++count;
  }
  return sum / std::max(count, 1.0);
}

/// Relative to each loss, or to `size` if that is more. Infinite if only the baseline's is finite at some step.
double max_difference(const Losses& base, const Losses& other, double size) {
  double max = 0;
  for (std::size_t i = 0; i < std::min(base.size(), other.size()); ++i) {
    if (!std::isfinite(base[i]) || other[i] == base[i]) continue;
    if (!std::isfinite(other[i])) return INFINITY;
    max = std::max(max, std::abs(other[i] - base[i]) / std::max(std::abs(base[i]), size));
  }
  return max;
}

}  // namespace

LossComparison compare_losses(std::span<const Losses> baselines, const Losses& changed) {
  using enum LossComparison::Kind;
  const Losses& base = baselines.front();
  const std::vector<std::size_t> steps = late_steps(base, changed);
  if (steps.empty()) return {};
  const auto late = std::span{base}.subspan(steps.front());
  const double size = mean_of(late, true);
  const double difference = max_difference(base, changed, size);
  if (difference <= max_rounding) return {.kind = difference == 0 ? same : rounded, .max_difference = difference};

  double own_gap = 0;
  bool is_reproducible = true;
  for (const Losses& again : baselines.subspan(1)) {
    own_gap = std::max(own_gap, mean_gap(base, again));
    is_reproducible = is_reproducible && max_difference(base, again, size) == 0;
  }
  const double fall = std::abs(mean_of(std::span{base}.first((base.size() + 3) / 4)) - mean_of(late));
  const double tolerated =
      (tolerated_share * std::min(size, fall)) + (tolerated_errors * gap_error(base, steps)) + (2 * own_gap);
  if (std::isinf(difference) || mean_gap(base, changed) > tolerated) return {.kind = diverged};
  return {.kind = is_reproducible ? alike : irreproducible};
}

}  // namespace stepwatch::trials
