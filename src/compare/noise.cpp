#include "compare/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

namespace stepwatch::analysis {
namespace {

/// A run's noise is read from this many of its slowest waves. More would reach into waves that are too quick to
/// show how steps hang together; with fewer, Student's t grows fast.
constexpr std::size_t max_noise_waves = 8;

/// The probability that |t| is below sqrt(freedom) * tan(angle). For whole degrees of freedom the series is finite.
double student_mass(double angle, std::size_t freedom) {
  const bool is_odd = freedom % 2 == 1;
  const double cosine = std::cos(angle);
  double term = is_odd ? cosine : 1;
  double sum = 0;
  for (std::size_t power = freedom % 2; power + 2 <= freedom; power += 2) {
    sum += term;
    term *= cosine * cosine * static_cast<double>(power + 1) / static_cast<double>(power + 2);
  }
  return is_odd ? (angle + (std::sin(angle) * sum)) * 2 / std::numbers::pi : std::sin(angle) * sum;
}

}  // namespace

std::optional<Variance> variance_of_sum(std::span<const double> deviations) {
  std::vector<double> waves(std::min(deviations.size() / steps_per_noise_wave, max_noise_waves));
  if (waves.empty()) return std::nullopt;
  const double radians_per_term = std::numbers::pi / static_cast<double>(deviations.size());
  double angle = radians_per_term / 2;
  for (const double deviation : deviations) {
    // Chebyshev's recurrence gives the cosine of each multiple of the angle.
    const double first = std::cos(angle);
    double previous = 1;
    double cosine = first;
    for (double& wave : waves) {
      wave += deviation * cosine;
      previous = std::exchange(cosine, (2 * first * cosine) - previous);
    }
    angle += radians_per_term;
  }
  Variance variance{.value = 0, .freedom = static_cast<double>(waves.size())};
  for (const double wave : waves) variance.value += 2 * wave * wave / variance.freedom;
  return variance;
}

Variance combined(std::span<const Variance> parts) {
  double sum = 0;
  double unsteadiness = 0;
  for (const auto& [value, freedom] : parts) {
    sum += value;
    unsteadiness += value * value / freedom;
  }
  return {.value = sum, .freedom = unsteadiness > 0 ? sum * sum / unsteadiness : parts.front().freedom};
}

double student_bound(double confidence, std::size_t freedom) {
  double low = 0;
  double high = std::numbers::pi / 2;
  while (high - low > 1e-10) {
    const double middle = (low + high) / 2;
    (student_mass(middle, freedom) < confidence ? low : high) = middle;
  }
  return std::sqrt(static_cast<double>(freedom)) * std::tan(high);
}

double margin_of(Variance variance) {
  const auto freedom = static_cast<std::size_t>(std::max(variance.freedom, 1.0));
  return student_bound(comparison_confidence, freedom) * std::sqrt(variance.value);
}

}  // namespace stepwatch::analysis
