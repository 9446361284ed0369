// Saying on stderr that this process hangs, without a thousand ranks all saying so.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <utility>

#include "log/job_failure.hpp"
#include "probes/host/placement.hpp"
#include "session/watchdog/stall_clock.hpp"

namespace stepwatch::session {

struct HangAlert {
  Seconds since_step{};
  std::uint64_t steps = 0;
  log::Phase phase = log::Phase::other;
  log::GpuPlace gpu;
  bool has_peers = false;
  bool may_wait = false;
  bool kills = false;
  log::ThreadStack stack;
};

/// Each call returns at once: the file system, or stderr, may be what hangs.
class HangAlarm {
 public:
  HangAlarm(std::filesystem::path run, probes::Placement placement) : run_(std::move(run)), placement_(placement) {}

  void raise(HangAlert alert);
  /// Takes back what this process has said, if anything.
  void clear();

 private:
  std::filesystem::path run_;
  probes::Placement placement_;
  std::shared_ptr<std::atomic<bool>> has_spoken_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace stepwatch::session
