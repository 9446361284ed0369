// Runs the trials that the search asks for: within the budget and the memory, and on data that none has read yet.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "tuner/history.hpp"
#include "tuner/request.hpp"

namespace stepwatch::tuner {

class TrialRunner {
 public:
  TrialRunner(const TuningRequest& request, const TrialBackend& backend);

  /// The rate of a new trial, if there is time and memory for one.
  std::optional<double> run(const Setting& setting, bool to_device = false);
  /// The rate that is known, or else that of a new trial.
  std::optional<double> measure(const Setting& setting);

  /// Repeats a stream's first trial. If a cache helped, later trials measure only beyond what was read before.
  void check_stream_for_cache();
  /// Sets aside all trials but the last.
  void forget_earlier_trials();

  [[nodiscard]] bool fits(const Setting& setting) const;
  /// Whether `trial` read data for the first time, whereas a new one could only read it again.
  [[nodiscard]] bool was_colder(const Trial& trial) const;
  [[nodiscard]] const TrialHistory& history() const { return history_; }
  [[nodiscard]] bool ran_out_of_time() const { return ran_out_of_time_; }
  /// Why the first setting that was refused for its memory was.
  [[nodiscard]] const std::optional<std::string>& first_memory_shortage() const { return first_memory_shortage_; }

 private:
  [[nodiscard]] TrialPlan plan_for(const Setting& setting, bool to_device) const;
  void learn_from(const Trial& trial);

  const TuningRequest& request_;
  const TrialBackend& backend_;
  TrialHistory history_;
  MemoryFootprint footprint_;
  std::int64_t batches_read_ = 0;   ///< How far into the data any trial has got.
  std::ptrdiff_t cold_trials_ = 0;  ///< How many began before all of it had been read.
  bool stream_is_cached_ = false;
  bool ran_out_of_time_ = false;
  std::optional<std::string> first_memory_shortage_;
};

}  // namespace stepwatch::tuner
