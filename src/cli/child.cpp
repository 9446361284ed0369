#include "cli/child.hpp"

#include <fcntl.h>
#include <poll.h>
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

constexpr std::array forwarded_signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

/// Long enough for a scheduler that signals each process in turn, and short beside any grace period.
constexpr int witness_patience_ms = 100;

[[noreturn]] void refuse(std::string_view program, const std::string& reason) {
  throw Error("cannot run " + in_quotes(program) + ": " + reason);
}

/// Zero if `path` can be run, else why not.
int execution_error(const std::filesystem::path& path) {
  if (::access(path.c_str(), X_OK) != 0) return errno;
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? EISDIR : 0;
}

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe: " + last_error().message());
    reader = File{ends[0]};
    writer = File{ends[1]};
  }
  File reader;
  File writer;
};

sigset_t block_signals(sigset_t& original_mask) {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : forwarded_signals) ::sigaddset(&signals, signal);
  ::sigaddset(&signals, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &signals, &original_mask);
  return signals;
}

}  // namespace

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

SignalWitness::SignalWitness(const sigset_t& signals, std::span<char*> command_line) {
  Pipe pipe;
  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ != 0) {
    reports_ = std::move(pipe.reader);
    return;
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_NAME, "signal-witness");
  std::memset(program_invocation_name, 0, std::strlen(program_invocation_name));
  for (char* argument : command_line) std::memset(argument, 0, std::strlen(argument));
  while (::getppid() == parent) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal > 0 && ::write(pipe.writer.descriptor(), &signal, sizeof signal) < 0) break;
  }
  ::_exit(0);
}

SignalWitness::~SignalWitness() {
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool SignalWitness::also_got(int signal) {
  const Clock::time_point asked_at = Clock::now();
  pollfd reports{.fd = reports_.descriptor(), .events = POLLIN, .revents = 0};
  int seen = 0;
  while (::poll(&reports, 1, ::sigismember(&unclaimed_, signal) == 1 ? 0 : witness_patience_ms) > 0 &&
         ::read(reports.fd, &seen, sizeof seen) == sizeof seen) {
    ::sigaddset(&unclaimed_, seen);
  }
  if (::sigismember(&unclaimed_, signal) == 1) claimed_at_[signal] = Clock::now();
  ::sigdelset(&unclaimed_, signal);
  // `timeout` signals us and then our group, which are two signals here for the one that the command needs.
  const auto claim = claimed_at_.find(signal);
  return claim != claimed_at_.end() && asked_at - claim->second < std::chrono::milliseconds{witness_patience_ms};
}

Supervisor::Supervisor(std::span<char*> command_line)
    : original_child_action_(std::signal(SIGCHLD, SIG_DFL)),  // If it is ignored, the kernel keeps no status.
      signals_(block_signals(original_mask_)),
      witness_(signals_, command_line) {}

pid_t Supervisor::start(std::span<char*> command) {
  Pipe failure;
  const pid_t pid = ::fork();
  if (pid < 0) refuse(command.front(), last_error().message());
  if (pid == 0) {
    std::signal(SIGCHLD, original_child_action_);
    ::sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
    ::execvp(command.front(), command.data());
    const int error = errno;
    ::_exit(::write(failure.writer.descriptor(), &error, sizeof error) < 0 ? 126 : 127);
  }
  failure.writer = {};
  if (int error = 0; ::read(failure.reader.descriptor(), &error, sizeof error) == sizeof error) {
    ::waitpid(pid, nullptr, 0);
    refuse(command.front(), std::generic_category().message(error) + "; check the interpreter on its first line");
  }
  return pid;
}

int Supervisor::run(std::span<char*> command, ProcessWatch& watch) {
  const pid_t pid = start(command);
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    const int signal = ::sigwaitinfo(&signals_, nullptr);
    if (signal <= 0 || signal == SIGCHLD) continue;
    watch.note_signal(signal);
    const bool has_it_already = witness_.also_got(signal) && ::getpgid(pid) == ::getpgrp();
    if (!has_it_already) ::kill(pid, signal);
  }
  watch.note_exit(pid, status);
  return status;
}

void Supervisor::release_signals() {
  for (const timespec now{}; ::sigtimedwait(&signals_, nullptr, &now) > 0;) {
  }
  ::sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

std::string ending_text(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return "exit status " + std::to_string(WEXITSTATUS(wait_status));
  return "signal " + std::to_string(WTERMSIG(wait_status)) + " (" + ::strsignal(WTERMSIG(wait_status)) + ")";
}

int end_like(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  ::prctl(PR_SET_DUMPABLE, 0);  // Our core would overwrite the command's.
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  return 128 + signal;  // As a shell would. We get here as a container's first process, which can't signal itself.
}

}  // namespace stepwatch::cli
