#include "trials/losses.hpp"

#include <algorithm>
#include <cmath>

namespace stepwatch::trials {
namespace {

/// bfloat16 has 8 bits, so a loss is off by up to 0.4% from one rounding.
constexpr double max_rounding = 0.01;
/// Rounding grows as training goes on, and moves a sound run's mean loss by a few percent.
constexpr double tolerated_share = 0.1;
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

double mean_size(const Losses& losses) {
  double sum = 0;
  for (const double loss : losses) sum += std::isfinite(loss) ? std::abs(loss) : 0;
  return sum / static_cast<double>(losses.size());
}

/// Infinite if only the baseline's is finite at some step.
double max_difference(const Losses& base, const Losses& other) {
  double most = 0;
  for (std::size_t i = 0; i < std::min(base.size(), other.size()); ++i) {
    if (std::isfinite(base[i]))
      most = std::max(most, std::isfinite(other[i]) ? std::abs(other[i] - base[i]) : INFINITY);
  }
  return most;
}

}  // namespace

LossComparison compare_losses(std::span<const Losses> baselines, const Losses& changed) {
  using enum LossComparison::Kind;
  const Losses& base = baselines.front();
  const std::vector<std::size_t> steps = late_steps(base, changed);
  if (steps.empty()) return {};
  const double difference = max_difference(base, changed);
  if (difference == 0) return {.kind = same};
  const double size = mean_size(base);
  if (difference <= max_rounding * size) return {.kind = rounded, .max_difference = difference / size};

  double own_gap = 0;
  bool is_reproducible = true;
  for (const Losses& again : baselines.subspan(1)) {
    own_gap = std::max(own_gap, mean_gap(base, again));
    is_reproducible = is_reproducible && max_difference(base, again) == 0;
  }
  const double tolerated = (tolerated_share * size) + (tolerated_errors * gap_error(base, steps)) + (2 * own_gap);
  if (std::isinf(difference) || mean_gap(base, changed) > tolerated) return {.kind = diverged};
  return {.kind = is_reproducible ? alike : irreproducible};
}

}  // namespace stepwatch::trials
