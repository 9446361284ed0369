// Decides which batches of one trial count, plays the consumer, and says when the trial has seen enough.
//
// The batches that were queued when the epoch began may all be ready at once, so they are drained unmeasured. Workers
// deliver in rounds, so the window starts and ends with a round. If the epoch ends first, whole epochs are timed.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "tuner/trial.hpp"

namespace stepwatch::tuner {

/// Totals so far.
struct CpuTotals {
  double consumer_s = 0;
  double workers_s = 0;
  double queued_s = 0;
};

struct Clocks {
  std::function<double()> now_s;
  std::function<void(double)> sleep;
  std::function<CpuTotals()> cpu;
};

class TrialMeter {
 public:
  /// Make it just before the first epoch begins.
  TrialMeter(const TrialPlan& plan, Clocks clocks);

  void on_batch();
  /// Throws if the epoch had no batch.
  void on_epoch_end();

  [[nodiscard]] bool is_done() const { return is_done_; }
  [[nodiscard]] const Measurement& measurement() const { return result_; }

 private:
  struct Snapshot {
    double time_s = 0;
    double stepping_s = 0;
    std::int64_t fetched = 0;
    CpuTotals cpu;
  };

  [[nodiscard]] Snapshot snapshot() const;
  [[nodiscard]] bool is_late(double now_s) const { return now_s - origin_.time_s >= plan_.limit_s; }
  void step();
  void on_round_end(double now_s);
  void measure_from(const Snapshot& start);

  TrialPlan plan_;
  Clocks clocks_;
  std::int64_t round_;
  std::int64_t drained_;  ///< How many batches come before the consumer starts to play.
  Measurement result_;
  double stepping_s_ = 0;
  Snapshot origin_;
  double first_round_s_ = 0;
  double first_epoch_s_ = 0;
  std::int64_t fetched_before_epoch_ = 0;
  std::optional<Snapshot> window_;
  bool is_done_ = false;
};

}  // namespace stepwatch::tuner
