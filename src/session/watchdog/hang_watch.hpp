// Notices that no step ends, saves the open phase, the GPU's and the stacks, and raises the alarm.
//
// It takes nothing that a hung job may hold: not the GIL, and no call into CUDA.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "log/job_failure.hpp"
#include "probes/gpu/device_marks.hpp"
#include "record/onlooker.hpp"
#include "session/watchdog/debugger_watch.hpp"
#include "session/watchdog/hang_alarm.hpp"
#include "session/watchdog/stall_clock.hpp"

namespace stepwatch::session {

/// What the environment may not tell. After `timeout_s`, unless that is zero, collectives on the GPU abort the job.
void describe_process_group(std::int64_t world_size, double timeout_s);

class HangWatch {
 public:
  /// `origin_ns` is the log's time zero.
  HangWatch(const std::filesystem::path& run, std::int64_t origin_ns, const probes::Placement& placement,
            const HangSettings& settings);

  /// Call it a few times a second, from the thread that may read stacks.
  void look();

 private:
  bool is_debugged();
  void follow_thread();
  void follow_gpu(const probes::MarkProgress& progress, const record::RecordingThread& thread, std::uint64_t head);
  void note_edge();
  void end_stall();
  void forget_stall();
  void save_stacks();
  void save(log::Stall stall);
  [[nodiscard]] bool has_peers() const;
  [[nodiscard]] bool may_wait() const;
  [[nodiscard]] bool is_overdue() const;
  [[nodiscard]] bool will_kill() const;
  void follow_hang(Seconds elapsed);

  std::int64_t origin_ns_;
  bool was_launched_with_peers_;
  bool kills_;
  StallClock clock_;
  HangAlarm alarm_;
  DebuggerWatch debugger_;
  bool was_debugged_ = false;
  std::chrono::steady_clock::time_point looked_at_ = std::chrono::steady_clock::now();
  std::uint64_t steps_before_;  ///< Of the process's earlier recordings.
  std::uint64_t steps_ = 0;

  // The training thread, as its ring last showed it.
  std::optional<pthread_t> thread_;
  std::uint64_t head_ = 0;
  std::uint64_t last_edge_ = 0;
  log::Phase phase_ = log::Phase::other;
  std::optional<std::uint64_t> unreached_mark_;
  log::GpuPlace gpu_;

  // As in the log.
  std::optional<log::Stall> stall_;
  std::string stacks_text_;
  log::ThreadStack stack_;
  Seconds stacks_saved_at_{};
  std::chrono::steady_clock::time_point keeps_stall_until_;  ///< No new one replaces it while NCCL may be tearing down.

  std::optional<Seconds> overdue_for_;
};

}  // namespace stepwatch::session
