// PerformanceLoggingCallback's figures, for either training or testing.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compat/callbacks/metrics.hpp"

namespace stepwatch::callbacks {

/// A latency is the time from one batch's start to the next one's.
class LatencyMeter {
 public:
  /// Throws std::invalid_argument.
  LatencyMeter(double global_batch_size, std::int64_t warmup_steps);

  /// Whether the next batch is measured.
  [[nodiscard]] bool is_warm() const { return batches_ >= warmup_steps_; }
  void begin_batch(Time now);
  void end_batch(Time now);
  /// Other work, such as validation or a checkpoint, comes before the next batch.
  void interrupt() { is_interrupted_ = true; }

  /// Of all the latencies since warm-up.
  [[nodiscard]] Metrics metrics() const;

  [[nodiscard]] double global_batch_size() const { return global_batch_size_; }
  [[nodiscard]] std::int64_t warmup_steps() const { return warmup_steps_; }

 private:
  double global_batch_size_;
  std::int64_t warmup_steps_;
  std::int64_t batches_ = 0;

  std::optional<Time> begin_;
  std::optional<Time> batch_time_;  ///< From that start to the batch's own end, if nothing came between.
  bool is_interrupted_ = false;

  std::vector<double> latencies_ms_;
  /// Nobody says when a checkpoint is over, so an interrupted latency is unknown. The batches' own times stand in
  /// for a job that has no other kind.
  std::vector<double> stand_ins_ms_;
};

}  // namespace stepwatch::callbacks
