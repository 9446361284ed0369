#include "cli/process_tree.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <map>
#include <thread>
#include <vector>

#include "base/text.hpp"
#include "cli/child.hpp"
#include "probes/host/proc_text.hpp"
#include "probes/host/process.hpp"
#include "record/failure.hpp"

namespace stepwatch::cli {
namespace {

constexpr std::chrono::milliseconds reaping_interval{10};
/// These remove a job's semaphores and shared memory once the job is gone, and then end.
constexpr auto cleaners = std::to_array<std::string_view>({"multiprocessing.resource_tracker", "torch_shm_manager"});
constexpr std::chrono::seconds patience_with_cleaners{1};

bool is_readable(const File& file, std::chrono::milliseconds patience) {
  pollfd wait{.fd = file.descriptor(), .events = POLLIN, .revents = 0};
  return ::poll(&wait, 1, static_cast<int>(patience.count())) > 0;
}

/// Each after its parent.
std::vector<pid_t> descendants() {
  std::multimap<std::int64_t, pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", ignored}) {
    const std::string name = entry.path().filename();
    const auto pid = parse_number<pid_t>(name);
    if (const auto parent = pid ? probes::integer_field(probes::stat_fields(name), 1) : std::nullopt) {
      children.emplace(*parent, pid.value_or(0));
    }
  }
  std::vector<pid_t> found{::getpid()};
  for (std::size_t i = 0; i < found.size(); ++i) {
    const auto [first, last] = children.equal_range(found[i]);
    for (auto child = first; child != last; ++child) found.push_back(child->second);
  }
  found.erase(found.begin());
  return found;
}

/// All are stopped first. A rank that saw another die would run its error handlers.
void kill_descendants() {
  const auto spared_until = std::chrono::steady_clock::now() + patience_with_cleaners;
  for (pid_t reaped = 0; reaped >= 0; std::this_thread::sleep_for(reaping_interval)) {
    std::vector<pid_t> doomed = descendants();
    if (std::chrono::steady_clock::now() < spared_until) {
      std::erase_if(doomed, [](pid_t pid) {
        return contains_any(read_text("/proc/" + std::to_string(pid) + "/cmdline"), cleaners);
      });
    }
    for (const int signal : {SIGSTOP, SIGKILL}) {
      for (const pid_t pid : doomed) ::kill(pid, signal);
    }
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
  }
}

[[noreturn]] void start(std::span<char*> command, const sigset_t& mask) try {
  ::setpgid(0, 0);  // A job may end by signalling its whole group.
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  become(command);
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  ::_exit(127);
}

/// Returns the wait status of a command that ended by itself.
std::optional<int> keep(std::span<char*> command, const sigset_t& mask, const File& lifeline) {
  ::setsid();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_NAME, "trial-keeper");  // `pkill -9 stepwatch` must leave it.
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t job = ::fork();
  if (job == 0) start(command, mask);
  int wait_status = 0;
  bool has_ended = job < 0;
  while (!has_ended && !is_readable(lifeline, reaping_interval))
    has_ended = ::waitpid(job, &wait_status, WNOHANG) == job;
  kill_descendants();
  return has_ended ? std::optional{wait_status} : std::nullopt;
}

}  // namespace

ProcessTree::ProcessTree(std::span<char*> command, const std::filesystem::path& output, const sigset_t& mask,
                         const std::function<void()>& clean_up) {
  const File nothing = File::open("/dev/null", O_RDONLY);
  const File written = File::open(output, O_WRONLY | O_CREAT | O_APPEND);
  keeper_ = written ? ::fork() : -1;
  if (keeper_ < 0) throw Error("cannot start a trial: " + last_error().message());
  if (keeper_ == 0) {
    lifeline_.writer = {};
    ::dup2(nothing.descriptor(), STDIN_FILENO);
    ::dup2(written.descriptor(), STDOUT_FILENO);
    ::dup2(written.descriptor(), STDERR_FILENO);
    record::contain([&] {
      if (const auto wait_status = keep(command, mask, lifeline_.reader)) status_.send(*wait_status);
      clean_up();
    });
    ::_exit(0);
  }
  status_.writer = {};
}

ProcessTree::~ProcessTree() {
  lifeline_.writer = {};
  ::waitpid(keeper_, nullptr, 0);
}

std::optional<int> ProcessTree::wait_status() const {
  if (!is_readable(status_.reader, {})) return std::nullopt;
  return status_.receive<int>().value_or(SIGKILL);
}

}  // namespace stepwatch::cli
