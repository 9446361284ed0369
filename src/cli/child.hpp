// Runs a command so that it, and whoever started us, can't tell that we are in between.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "cli/process_watch.hpp"
#include "cli/signal_relay.hpp"

namespace stepwatch::cli {

/// As `nohup` and a script's `&` leave some.
bool is_ignored(int signal);

/// Throws Error unless `program` is something that execvp could run.
void check_program(const std::string& program);

/// Replaces this process with the command, whose array ends in a null pointer. Throws Error.
[[noreturn]] void become(std::span<char*> command);

class Supervisor {
 public:
  /// Blocks every signal for good, so that none but the command's own can end us. Any other thread must block them
  /// too. `command_line` is our own.
  explicit Supervisor(std::span<char*> command_line);

  /// Runs the command to its end, and returns its wait status. Throws Error if it can't be started.
  int run(std::span<char*> command, ProcessWatch& watch);

  /// Drops the signals that came too late to forward, and returns those that would end or stop a plain process.
  [[nodiscard]] sigset_t listen_for_interrupts() const;

 private:
  void start(std::span<char*> command);
  std::optional<int> take_child_events();
  void take_signal(const siginfo_t& info, ProcessWatch& watch);

  std::span<char*> command_line_;
  sigset_t all_signals_{};
  sigset_t original_mask_{};
  void (*original_child_action_)(int);
  pid_t job_ = -1;
  std::unique_ptr<SignalRelay> relay_;
  int job_stop_signal_ = 0;         ///< While the job is stopped and we are not.
  bool was_asked_to_stop_ = false;  ///< As by Ctrl-Z, since the last SIGCONT.
};

/// "exit status 3" or "signal 9 (Killed)".
std::string ending_text(int wait_status);

/// Dies of the signal that the command died of, or else returns its exit status.
int end_like(int wait_status);

}  // namespace stepwatch::cli
