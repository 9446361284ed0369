// Gives the job what was sent to the launcher alone.
//
// Ctrl-C, `timeout` and schedulers signal our whole process group. The job has those signals already, and a second one
// could cut its clean-up short. Nothing in a signal says whom else it went to, so a third process in the group compares
// the launcher's signals with its own. It also acts on SIGSTOP and SIGKILL, which the launcher can't.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <span>

#include "cli/pipe.hpp"

namespace stepwatch::cli {

/// Those that a terminal sends to stop a job. Unlike SIGSTOP, they can be caught.
constexpr bool is_terminal_stop(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

/// A SIGKILL for our group leaves none of us to pass it on to a group that the job has made. So the kernel does that,
/// once every process that holds this pipe is gone.
class GroupKill {
 public:
  void arm(pid_t group) const;
  void disarm() const;

 private:
  Pipe pipe_;
};

class SignalRelay {
 public:
  /// Every signal must be blocked. `command_line` is ours, which the relay hides from `pkill -f`. Throws Error.
  SignalRelay(pid_t job, std::span<char*> command_line);
  ~SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// The relay has been reaped, so signals go straight to the job from now on.
  void note_exit() { pid_ = -1; }

  /// The launcher got this signal.
  void pass_on(const siginfo_t& signal) const;
  /// Stops the launcher, as `signal` has stopped the job. Returns when either of them is continued.
  void stop_like_job(int signal) const;

 private:
  pid_t job_;
  pid_t pid_ = -1;
  Pipe messages_;
  GroupKill group_kill_;
};

/// Lets a signal that is blocked and pending do to this process what it does by default.
void take_default_action(int signal);

}  // namespace stepwatch::cli
