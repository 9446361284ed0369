#include "compat/callbacks/throughput.hpp"

#include <utility>

namespace stepwatch::callbacks {

ThroughputMeter::ThroughputMeter(std::optional<double> samples_per_step) : samples_per_step_(samples_per_step) {
  if (samples_per_step) require_positive("samples_per_step", *samples_per_step);
}

void ThroughputMeter::begin_epoch(Time now) {
  begin_ = end_ = now;
  steps_ = 0;
}

void ThroughputMeter::end_step(Time now) {
  end_ = now;
  ++steps_;
}

Metrics ThroughputMeter::end_epoch() {
  const std::optional<Time> begin = std::exchange(begin_, std::nullopt);
  if (!begin || end_ <= *begin) return {};
  const double steps_per_s = static_cast<double>(steps_) / in_seconds(end_ - *begin);
  if (!samples_per_step_) return {{.tag = "throughput/steps_per_sec", .value = steps_per_s}};
  return {{.tag = "throughput/samples_per_sec", .value = steps_per_s * *samples_per_step_}};
}

}  // namespace stepwatch::callbacks
