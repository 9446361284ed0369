// Runs the CUDA profiler during a range of steps. One thread at a time may call it.
#pragma once

#include <cstdint>
#include <span>

#include "log/step_range.hpp"
#include "probes/nsight/live_steps.hpp"

namespace stepwatch::probes {

class ProfiledSteps {
 public:
  explicit ProfiledSteps(const log::StepRange& wanted) : wanted_(wanted) {}

  /// Events of the calling thread that share one time.
  void see(std::span<const std::uint64_t> words);
  /// Stops the profiler, or says why it never ran.
  void finish() const;

 private:
  log::StepRange wanted_;
  LiveSteps steps_;
  bool is_running_ = false;
  bool has_run_ = false;
  bool was_due_ = false;
};

}  // namespace stepwatch::probes
