#include "compat/callbacks/latency.hpp"

#include <cmath>
#include <stdexcept>

#include "base/statistics.hpp"

namespace stepwatch::callbacks {
namespace {

/// As NumPy rounds.
double to_three_decimals(double value) { return std::nearbyint(value * 1e3) / 1e3; }

}  // namespace

LatencyMeter::LatencyMeter(double global_batch_size, std::int64_t warmup_steps)
    : global_batch_size_(require_positive("global_batch_size", global_batch_size)), warmup_steps_(warmup_steps) {
  if (warmup_steps < 0) {
    throw std::invalid_argument("warmup_steps must be 0 or more, not " + std::to_string(warmup_steps));
  }
}

void LatencyMeter::begin_batch(Time now) {
  if (begin_ && !is_interrupted_) {
    latencies_ms_.push_back(in_ms(now - *begin_));
  } else if (batch_time_ && latencies_ms_.empty()) {
    stand_ins_ms_.push_back(in_ms(*batch_time_));
  }
  is_interrupted_ = false;
  batch_time_.reset();
  if (is_warm()) begin_ = now;
  ++batches_;
}

void LatencyMeter::end_batch(Time now) {
  if (begin_ && !is_interrupted_) batch_time_ = now - *begin_;
}

Metrics LatencyMeter::metrics() const {
  std::vector<double> values_ms = latencies_ms_.empty() ? stand_ins_ms_ : latencies_ms_;
  if (values_ms.empty()) return {};
  const Distribution ms = distribution_of(values_ms);
  if (ms.mean <= 0) return {};
  return {{.tag = "throughput", .value = to_three_decimals(global_batch_size_ / (ms.mean / 1e3))},
          {.tag = "latency_mean", .value = to_three_decimals(ms.mean)},
          {.tag = "latency_90", .value = to_three_decimals(ms.p90)},
          {.tag = "latency_95", .value = to_three_decimals(ms.p95)},
          {.tag = "latency_99", .value = to_three_decimals(ms.p99)}};
}

}  // namespace stepwatch::callbacks
