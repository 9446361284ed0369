// Runs the CUDA profiler during a range of steps. One thread at a time may call it.
//
// Only what follows an update shows whether it was its step's last. So after one the job may be in either of two steps,
// until the next event, or the number of updates in earlier steps, decides.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <thread>

#include "log/step_detector.hpp"
#include "log/step_range.hpp"

namespace stepwatch::probes {

class ProfiledSteps {
 public:
  explicit ProfiledSteps(const log::StepRange& wanted) : wanted_(wanted) {}

  /// Events of the calling thread that share one time.
  void see(std::span<const std::uint64_t> words);
  /// Stops the profiler, or says why it never ran.
  void finish() const;

 private:
  void follow(log::Kind kind, std::uint64_t value);
  /// Whether this moment may belong to one of the wanted steps.
  [[nodiscard]] bool is_due() const;

  log::StepRange wanted_;
  log::StepDetector detector_;
  bool has_begun_ = false;
  std::optional<std::uint64_t> latest_;  ///< The number of the last step that has had an update or a `step()`.
  std::thread::id updating_thread_;
  bool may_go_on_ = false;  ///< Another update may yet extend that step.
  // Updates in one step, over those before the latest.
  std::size_t min_updates_ = 0;
  std::size_t max_updates_ = 0;

  bool is_running_ = false;
  bool has_run_ = false;
  bool was_due_ = false;
};

}  // namespace stepwatch::probes
