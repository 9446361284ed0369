// What the tuner is given.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "tuner/resources.hpp"
#include "tuner/sharding.hpp"
#include "tuner/trial.hpp"

namespace stepwatch::tuner {

enum class GpuState : std::uint8_t {
  absent,
  usable,
  taken,  ///< The caller has initialised CUDA, so no forked process can.
};

struct TuningRequest {
  Setting given;
  Host host;
  double step_s = 0;
  double budget_s = 0;
  std::optional<std::int64_t> epoch_batches;
  std::optional<std::int64_t> batch_size;
  Sharding sharding = Sharding::map_style;
  GpuState gpu = GpuState::absent;
};

/// Whatever runs the trials.
struct TrialBackend {
  /// Nothing if time ran out, or if the dataset works only in workers.
  std::function<std::optional<Measurement>(const TrialPlan&)> run;
  std::function<double()> seconds_left;
};

}  // namespace stepwatch::tuner
