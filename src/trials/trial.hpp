// One short run of the job, with some changes or none, and which of its steps are timed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compare/compared_run.hpp"
#include "measure/applied.hpp"
#include "trials/losses.hpp"
#include "trials/settings.hpp"

namespace stepwatch::trials {

/// The first steps make an optimizer's state, fill caches and start workers.
inline constexpr std::size_t min_warmup_steps = 5;
inline constexpr std::size_t min_trial_steps = min_warmup_steps + analysis::steps_per_noise_wave;
/// What a trial has unless steps are very slow, so that its noise is known from four waves.
inline constexpr std::size_t usual_trial_steps = min_warmup_steps + (4 * analysis::steps_per_noise_wave);

/// The same for all trials of a job.
struct Window {
  std::size_t warmup = 0;
  std::size_t steps = 0;  ///< With the warm-up.
  bool has_evaluation = false;
};

/// From a first run, which no trial may outlast. Its steps after warm-up take about `seconds`, and are a whole number
/// of the intervals at which the job evaluates or restarts its workers. Throws Error if the run is too short.
Window window_for(const analysis::Job& first_run, double seconds);

struct Trial {
  enum class End : std::uint8_t { measured, failed, out_of_time, refused };

  Changes changes;
  End end = End::measured;
  std::string reason;  ///< If it failed or was refused.
  double wall_s = 0;

  // If it was measured.
  analysis::ComparedRun run;
  double lead_s = 0;  ///< Start-up, and what the warm-up took beyond as many later steps.
  Losses losses;
  std::vector<analysis::Applied> applied;
  Changes proposals;
};

/// Of a job that ran the window's steps.
Trial measure_trial(analysis::Job job, const Window& window, Changes changes, Losses losses);

}  // namespace stepwatch::trials
