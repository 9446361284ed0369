// How far a mean may be from the truth.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace stepwatch::analysis {

/// Slow spells last for several steps, so each wave needs this many. A run of fewer can't show its noise.
inline constexpr std::size_t steps_per_noise_wave = 10;

/// Two-sided. A change that is exactly at a gate's limit then fails it once in forty.
inline constexpr double comparison_confidence = 0.95;

/// An estimate, with the degrees of freedom behind it.
struct Variance {
  double value = 0;
  double freedom = 0;
};

/// Of the sum of a series whose terms hang together, from their deviations. Nothing if there are too few.
///
/// A sum is the series' wave of frequency zero, so it varies about as much as the slowest waves that can be seen.
/// That is the equal-weighted cosine estimator. Whatever recurs faster than those waves cancels out of them.
std::optional<Variance> variance_of_sum(std::span<const double> deviations);

/// Of the sum of independent parts, with Welch and Satterthwaite's degrees of freedom. `parts` is not empty.
Variance combined(std::span<const Variance> parts);

/// Student's t lies within this of zero with the probability `confidence`. `freedom` is at least 1.
double student_bound(double confidence, std::size_t freedom);

/// Half the width of a confidence interval.
double margin_of(Variance variance);

}  // namespace stepwatch::analysis
