// SpeedMonitor's figures: the time within batches, between them, and of epochs.
#pragma once

#include <optional>
#include <string>

#include "compat/callbacks/metrics.hpp"

namespace stepwatch::callbacks {

/// Each event returns what to log for it.
class SpeedMeter {
 public:
  struct Wanted {
    bool intra_step = true;
    bool inter_step = true;
    bool epoch = true;
  };

  explicit SpeedMeter(Wanted wanted) : wanted_(wanted) {}

  void begin_epoch(Time now);
  Metrics begin_batch(Time now, bool is_logged);
  Metrics end_batch(Time now);
  /// Validation or testing comes before the next batch.
  void interrupt() { batch_end_.reset(); }
  Metrics end_epoch(Time now);

  /// About the batch that has just ended. Empty if its time isn't wanted.
  [[nodiscard]] std::string verbose_line() const;
  [[nodiscard]] Wanted wanted() const { return wanted_; }

 private:
  Wanted wanted_;
  std::optional<Time> epoch_begin_;
  std::optional<Time> batch_begin_;
  std::optional<Time> batch_end_;
  bool is_logged_ = false;
  std::optional<Time> batch_time_;
  Time longest_unlogged_{};
};

}  // namespace stepwatch::callbacks
