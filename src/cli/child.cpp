#include "cli/child.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "base/text.hpp"
#include "record/environment.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

/// By default these neither end a process nor stop it.
constexpr std::array harmless_signals{SIGCHLD, SIGCONT, SIGURG, SIGWINCH};

[[noreturn]] void refuse(std::string_view program, const std::string& reason) {
  throw Error("cannot run " + in_quotes(program) + ": " + reason);
}

/// Zero if `path` can be run, else why not.
int execution_error(const std::filesystem::path& path) {
  if (::access(path.c_str(), X_OK) != 0) return errno;
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? EISDIR : 0;
}

}  // namespace

bool is_ignored(int signal) {
  struct sigaction action{};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void check_program(const std::string& program) {
  const char* const hint = program.ends_with(".py") ? "; put 'python' before a script" : "; check its name";
  if (program.find('/') != std::string::npos) {
    if (const int error = execution_error(program)) refuse(program, std::generic_category().message(error) + hint);
    return;
  }
  const std::string folders = std::getenv("PATH") != nullptr ? record::environment("PATH") + ":" : "/bin:/usr/bin";
  for (std::string_view rest = folders; !rest.empty();) {
    if (execution_error(std::filesystem::path{take_until(rest, ':')} / program) == 0) return;
  }
  refuse(program, std::string{"command not found in PATH"} + hint);
}

void become(std::span<char*> command) {
  ::execvp(command.front(), command.data());
  refuse(command.front(), last_error().message());
}

Supervisor::Supervisor(std::span<char*> command_line)
    : command_line_(command_line),
      original_child_action_(std::signal(SIGCHLD, SIG_DFL)) {  // If it is ignored, the kernel keeps no status.
  ::sigfillset(&all_signals_);
  ::sigprocmask(SIG_BLOCK, &all_signals_, &original_mask_);  // Linux queues a blocked signal even if it is ignored.
}

void Supervisor::start(std::span<char*> command) {
  Pipe go_ahead;  // The command waits for the relay, which must see every signal that its handlers could.
  Pipe failure;
  job_ = ::fork();
  if (job_ < 0) refuse(command.front(), last_error().message());
  if (job_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    go_ahead.writer = {};
    if (!go_ahead.receive<bool>()) ::_exit(126);
    std::signal(SIGCHLD, original_child_action_);
    ::sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
    ::execvp(command.front(), command.data());
    failure.send(errno);
    ::_exit(127);
  }
  failure.writer = {};
  relay_ = std::make_unique<SignalRelay>(job_, command_line_);
  go_ahead.send(true);
  if (const auto error = failure.receive<int>()) {
    refuse(command.front(), std::generic_category().message(*error) + "; check the interpreter on its first line");
  }
}

/// Returns the job's wait status once it has ended. As a container's first process, we also reap every orphan.
std::optional<int> Supervisor::take_child_events() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
    const bool has_ended = WIFEXITED(status) || WIFSIGNALED(status);
    if (pid == job_) {
      if (has_ended) return status;
      job_stop_signal_ = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    } else if (pid == relay_->pid()) {
      if (has_ended) relay_->note_exit();
      if (WIFSTOPPED(status)) ::kill(pid, SIGCONT);  // Our group was stopped, and only we were continued.
    }
  }
  return std::nullopt;
}

void Supervisor::take_signal(const siginfo_t& info, ProcessWatch& watch) {
  const int signal = info.si_signo;
  if (signal == SIGCONT || is_terminal_stop(signal)) was_asked_to_stop_ = signal != SIGCONT;
  const bool is_about_child = signal == SIGCHLD && info.si_code > 0;
  // Such as the SIGPIPE of a write of ours.
  const bool is_own = info.si_code == SI_USER && (info.si_pid == ::getpid() || info.si_pid == relay_->pid());
  if (is_about_child || is_own) return;
  if (!is_ignored(signal)) watch.note_signal(signal);
  relay_->pass_on(info);
}

int Supervisor::run(std::span<char*> command, ProcessWatch& watch) {
  start(command);
  for (siginfo_t info{};;) {
    if (::sigwaitinfo(&all_signals_, &info) > 0) take_signal(info, watch);
    for (const timespec now{}; ::sigtimedwait(&all_signals_, &info, &now) > 0;) take_signal(info, watch);
    if (const std::optional<int> status = take_child_events()) {
      relay_.reset();
      watch.note_exit(job_, *status);
      return *status;
    }
    // A shell waits for us to stop too. Any other stop is a hang, which we must stay awake to report.
    if (job_stop_signal_ != 0 && (is_terminal_stop(job_stop_signal_) || was_asked_to_stop_)) {
      relay_->stop_like_job(std::exchange(job_stop_signal_, 0));
    }
  }
}

sigset_t Supervisor::listen_for_interrupts() const {
  for (const timespec now{}; ::sigtimedwait(&all_signals_, nullptr, &now) > 0;) {
  }
  sigset_t interrupts = all_signals_;
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    if (is_ignored(signal) || ::sigismember(&original_mask_, signal) == 1) ::sigdelset(&interrupts, signal);
  }
  for (const int signal : harmless_signals) ::sigdelset(&interrupts, signal);
  return interrupts;
}

std::string ending_text(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return "exit status " + std::to_string(WEXITSTATUS(wait_status));
  return "signal " + std::to_string(WTERMSIG(wait_status)) + " (" + ::strsignal(WTERMSIG(wait_status)) + ")";
}

int end_like(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  ::prctl(PR_SET_DUMPABLE, 0);  // Our core would overwrite the command's.
  std::raise(signal);
  take_default_action(signal);
  return 128 + signal;  // As a shell would. We get here as a container's first process, which can't signal itself.
}

}  // namespace stepwatch::cli
