// Every judgement call that a comparison makes.
#pragma once

#include <cstddef>

namespace stepwatch::analysis::threshold {

/// Two-sided. A change that is exactly at a gate's limit then fails it once in forty.
inline constexpr double comparison_confidence = 0.95;

/// A run's noise is read from this many of its slowest waves. More would reach into waves that are too quick to
/// show how steps hang together; with fewer, Student's t grows fast.
inline constexpr std::size_t max_noise_waves = 8;

/// Slow spells last for several steps, so each wave needs this many. A run of fewer can't show its noise.
inline constexpr std::size_t steps_per_noise_wave = 10;

/// How far the time of a run's only checkpoint or evaluation is taken to vary, since one can't show that.
/// Storage is shared and erratic; evaluation computes, as steps do.
inline constexpr double lone_checkpoint_noise = 0.3;
inline constexpr double lone_evaluation_noise = 0.1;

/// With fewer runs in all, Student's t for the spread between them is above 4, and the user should know why.
inline constexpr std::size_t runs_for_a_tight_interval = 5;

/// Runs whose lengths differ by this ratio may have been through different parts of a job.
inline constexpr double remarkable_length_ratio = 1.5;

}  // namespace stepwatch::analysis::threshold
