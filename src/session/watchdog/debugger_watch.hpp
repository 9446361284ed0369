// A process that stands at a debugger's prompt doesn't hang, and nor do the ranks that wait for it.
#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "session/watchdog/stall_clock.hpp"

namespace stepwatch::session {

class DebuggerWatch {
 public:
  /// A process at a prompt keeps rewriting the file `marker`, which tells the others of its run.
  explicit DebuggerWatch(std::filesystem::path marker);

  /// Whether any process of the run is being debugged. It reads stacks and the marker at most once an `interval`, and
  /// never waits for the disk. Call it from the thread that may read stacks.
  bool is_debugged(Seconds interval);

 private:
  using Clock = std::chrono::steady_clock;

  struct Marker {
    std::filesystem::path path;
    std::string text;
    std::atomic<bool> is_in_use{false};  ///< By a thread, which owns `text` meanwhile.
    std::atomic<Clock::time_point> changed_at;
  };

  void exchange_marker();

  std::shared_ptr<Marker> marker_ = std::make_shared<Marker>();
  Clock::time_point looked_at_;
  bool is_at_prompt_ = false;
};

}  // namespace stepwatch::session
