// ThroughputTracker's figure for one epoch.
#pragma once

#include <cstdint>
#include <optional>

#include "compat/callbacks/metrics.hpp"

namespace stepwatch::callbacks {

/// It counts the steps that it sees, so a trainer's counter may jump, as it does on resuming.
class ThroughputMeter {
 public:
  /// Throws std::invalid_argument.
  explicit ThroughputMeter(std::optional<double> samples_per_step);

  void begin_epoch(Time now);
  void end_step(Time now);
  /// The epoch's time runs to the end of its last step, which leaves out whatever is done between epochs.
  Metrics end_epoch();

  [[nodiscard]] std::optional<double> samples_per_step() const { return samples_per_step_; }

 private:
  std::optional<double> samples_per_step_;
  std::optional<Time> begin_;
  Time end_{};
  std::uint64_t steps_ = 0;
};

}  // namespace stepwatch::callbacks
