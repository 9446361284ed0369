// Runs a command so that it, and whoever started us, can't tell that we are in between.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <map>
#include <span>
#include <string>

#include "base/file.hpp"
#include "cli/process_watch.hpp"

namespace stepwatch::cli {

/// Throws Error unless `program` is something that execvp could run.
void check_program(const std::string& program);

/// Replaces this process with the command, whose array ends in a null pointer. Throws Error.
[[noreturn]] void become(std::span<char*> command);

/// Tells signals that were sent to us alone from those sent to our whole process group, as Ctrl-C, `timeout`
/// and schedulers send theirs. The command has the latter already, and a second one could cut its clean-up
/// short. Nothing in a signal says which it was, so an idle process in the group reports what it gets.
class SignalWitness {
 public:
  /// The signals must be blocked. `command_line` is ours, which the witness hides from `pkill -f`.
  SignalWitness(const sigset_t& signals, std::span<char*> command_line);
  ~SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;

  [[nodiscard]] bool also_got(int signal);

 private:
  using Clock = std::chrono::steady_clock;

  std::map<int, Clock::time_point> claimed_at_;
  pid_t pid_ = -1;
  File reports_;
  sigset_t unclaimed_{};  ///< Reported, but not yet asked about.
};

class Supervisor {
 public:
  /// Takes over the signals that it will forward. Any other thread must block them. `command_line` is our own.
  explicit Supervisor(std::span<char*> command_line);

  /// Runs the command to its end, and returns its wait status. Throws Error if it can't be started.
  int run(std::span<char*> command, ProcessWatch& watch);

  /// Gives the signals back, dropping any that came too late to forward.
  void release_signals();

 private:
  pid_t start(std::span<char*> command);

  sigset_t original_mask_{};
  void (*original_child_action_)(int);
  sigset_t signals_;
  SignalWitness witness_;
};

/// "exit status 3" or "signal 9 (Killed)".
std::string ending_text(int wait_status);

/// Dies of the signal that the command died of, or else returns its exit status.
int end_like(int wait_status);

}  // namespace stepwatch::cli
