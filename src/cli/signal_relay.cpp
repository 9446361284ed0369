#include "cli/signal_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>

#include "probes/host/process.hpp"

namespace stepwatch::cli {
namespace {

using probes::process_state;

/// Long enough for a scheduler that signals each process in turn, and short beside any grace period.
constexpr std::chrono::milliseconds relay_patience{100};

struct RelayMessage {
  enum class Kind : std::uint8_t { signal, queued_signal, stops_like_job, goes_on };

  Kind kind = Kind::signal;
  int signal = 0;
  sigval value{};  ///< Of a queued signal.
  pid_t to = 0;    ///< The job, or the parent that it meant to signal.
};

void deliver(const RelayMessage& message) {
  const bool is_queued = message.kind == RelayMessage::Kind::queued_signal;
  if (!is_queued || ::sigqueue(message.to, message.signal, message.value) != 0) ::kill(message.to, message.signal);
}

/// The kernel drops a pending stop for a SIGCONT, and the other way round.
bool cancel_each_other(int one, int other) {
  return (one == SIGCONT && is_terminal_stop(other)) || (other == SIGCONT && is_terminal_stop(one));
}

/// The relay's own process.
class RelayLoop {
 public:
  RelayLoop(pid_t launcher, pid_t job, const Pipe& messages) : launcher_(launcher), job_(job), messages_(&messages) {
    sigset_t all;
    ::sigfillset(&all);
    signals_ = File{::signalfd(-1, &all, SFD_NONBLOCK)};
  }

  /// Until the launcher is gone.
  void run() {
    for (;;) {
      wait();
      // In this order: a launcher that sleeps has told of every signal that it got before.
      const Clock::time_point now = Clock::now();
      const char state = process_state(launcher_);
      if (!take_messages()) return;
      take_own_signals(now);
      if (std::exchange(has_job_just_stopped_, false)) forget_stops(group_signals_);
      forward_due(now);
      if (state != 'R' && state != 'D' && state != 'T' && waiting_.empty()) {
        std::erase_if(group_signals_, [now](const Arrival& own) { return own.due <= now; });
      }
      follow_stop(state == 'T');
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Kind = RelayMessage::Kind;

  struct Arrival {
    RelayMessage message;
    Clock::time_point due = Clock::now() + relay_patience;
  };

  enum class Job : std::uint8_t { running, stopping, stopped };

  /// Once the job has stopped they are spent, and one could be taken for the twin of the next.
  static void forget_stops(std::deque<Arrival>& arrivals) {
    std::erase_if(arrivals, [](const Arrival& arrival) { return is_terminal_stop(arrival.message.signal); });
  }

  void wait() const {
    std::array waits{pollfd{.fd = messages_->reader.descriptor(), .events = POLLIN, .revents = 0},
                     pollfd{.fd = signals_.descriptor(), .events = POLLIN, .revents = 0}};
    const auto time = waiting_.empty()
                          ? relay_patience
                          : std::chrono::ceil<std::chrono::milliseconds>(waiting_.front().due - Clock::now());
    ::poll(waits.data(), waits.size(), std::max(static_cast<int>(time.count()), 0));
  }

  bool take_messages() {
    for (pollfd next{.fd = messages_->reader.descriptor(), .events = POLLIN, .revents = 0}; ::poll(&next, 1, 0) > 0;) {
      const auto message = messages_->receive<RelayMessage>();
      if (!message) return false;
      launcher_follows_job_ = message->kind == Kind::stops_like_job;
      if (launcher_follows_job_) {
        forget_stops(waiting_);
        has_job_just_stopped_ = true;
      }
      if (message->signal != 0) waiting_.push_back({.message = *message});
    }
    return true;
  }

  void take_own_signals(Clock::time_point now) {
    for (signalfd_siginfo info{}; ::read(signals_.descriptor(), &info, sizeof info) == sizeof info;) {
      if (std::cmp_equal(info.ssi_pid, launcher_)) continue;
      const auto signal = static_cast<int>(info.ssi_signo);
      group_signals_.push_back({.message = {.signal = signal}});
      // A message that came in this same turn may be the later of the two.
      std::erase_if(waiting_, [&](const Arrival& old) {
        return old.due < now + relay_patience && cancel_each_other(signal, old.message.signal);
      });
      if (signal != SIGCONT) continue;
      job_state_ = Job::running;
      launcher_follows_job_ = false;  // It may be stopped again before it can tell us.
    }
  }

  void forward(const RelayMessage& message) {
    deliver(message);
    if (message.signal == SIGCONT) job_state_ = Job::running;
  }

  /// The job has it already, unless it has made a group of its own, as `timeout` does.
  void forward_group_signal(int signal) {
    const pid_t group = ::getpgid(job_);
    // Without the launcher, it would lead our group, and that would be its own.
    if (group != ::getpgrp())
      forward({.signal = signal, .to = group == job_ && ::getpgrp() == launcher_ ? -job_ : job_});
  }

  void forward_due(Clock::time_point now) {
    for (; !waiting_.empty() && waiting_.front().due <= now; waiting_.pop_front()) {
      const RelayMessage& message = waiting_.front().message;
      const int signal = message.signal;
      std::erase_if(group_signals_, [signal](auto& own) { return cancel_each_other(signal, own.message.signal); });
      const auto own = std::ranges::find(group_signals_, signal, [](auto& got) { return got.message.signal; });
      // The group's SIGCONT may be older than the stop.
      const bool is_needed = signal == SIGCONT && (job_state_ == Job::stopping || process_state(job_) == 'T');
      if (own == group_signals_.end() || is_needed) forward(message);
      if (own == group_signals_.end()) continue;
      forward_group_signal(signal);
      // Only these are counted. Others merge, as when `timeout` signals the launcher and then its group.
      if (signal >= SIGRTMIN) group_signals_.erase(own);
    }
  }

  /// Only a parent is told of a stop, so we have to look.
  void follow_stop(bool launcher_is_stopped) {
    if (!launcher_is_stopped) {
      if (job_state_ == Job::stopped) job_state_ = Job::running;
    } else if (process_state(job_) == 'T') {
      job_state_ = Job::stopped;
    } else if (job_state_ == Job::stopped || launcher_follows_job_) {
      ::kill(launcher_, SIGCONT);  // Somebody has continued or killed the job itself.
    } else if (job_state_ == Job::running && process_state(launcher_) == 'T') {
      ::kill(job_, SIGSTOP);
      job_state_ = Job::stopping;
      if (process_state(launcher_) != 'T') forward({.signal = SIGCONT, .to = job_});  // Its own came just before ours.
    }
  }

  pid_t launcher_;
  pid_t job_;
  const Pipe* messages_;
  File signals_;
  std::deque<Arrival> waiting_;        ///< The launcher's signals, until we know whether they came here too.
  std::deque<Arrival> group_signals_;  ///< Those that did, and so reached the job.
  Job job_state_ = Job::running;       ///< While the launcher is stopped.
  bool launcher_follows_job_ = false;
  bool has_job_just_stopped_ = false;
};

}  // namespace

void GroupKill::arm(pid_t group) const {
  for (const File* end : {&pipe_.reader, &pipe_.writer}) {  // Either may be closed first, which signals for the other.
    ::fcntl(end->descriptor(), F_SETOWN, -group);
    ::fcntl(end->descriptor(), F_SETSIG, SIGKILL);
    ::fcntl(end->descriptor(), F_SETFL, O_ASYNC);
  }
}

void GroupKill::disarm() const {
  for (const File* end : {&pipe_.reader, &pipe_.writer}) ::fcntl(end->descriptor(), F_SETFL, 0);
}

SignalRelay::SignalRelay(pid_t job, std::span<char*> command_line) : job_(job) {
  const pid_t launcher = ::getpid();
  if (::getpgrp() == launcher) group_kill_.arm(job);
  pid_ = ::fork();
  (pid_ == 0 ? messages_.writer : messages_.reader) = {};
  if (pid_ != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGCONT);  // We may be stopped then.
  ::prctl(PR_SET_NAME, "signal-relay");
  std::memset(program_invocation_name, 0, std::strlen(program_invocation_name));
  for (char* argument : command_line) std::memset(argument, 0, std::strlen(argument));
  try {
    RelayLoop{launcher, job, messages_}.run();
  } catch (const std::bad_alloc&) {
    ::_exit(1);
  }
  group_kill_.disarm();  // The launcher alone was killed.
  ::kill(job, SIGKILL);  // The kernel has done so already, unless the job changed its user.
  ::_exit(0);
}

SignalRelay::~SignalRelay() {
  group_kill_.disarm();
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void SignalRelay::pass_on(const siginfo_t& signal) const {
  using Kind = RelayMessage::Kind;
  const RelayMessage message{.kind = signal.si_code == SI_QUEUE ? Kind::queued_signal : Kind::signal,
                             .signal = signal.si_signo,
                             .value = signal.si_value,
                             .to = signal.si_code <= 0 && signal.si_pid == job_ ? ::getppid() : job_};
  if (message.to != 0 && !messages_.send(message)) deliver(message);  // A container's first process has no parent.
}

void SignalRelay::stop_like_job(int signal) const {
  if (signal != SIGSTOP) std::raise(signal);  // First, so that any later SIGCONT cancels it.
  messages_.send(RelayMessage{.kind = RelayMessage::Kind::stops_like_job});
  if (signal == SIGSTOP) std::raise(signal);
  take_default_action(signal);
  messages_.send(RelayMessage{.kind = RelayMessage::Kind::goes_on});
}

void take_default_action(int signal) {
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  const auto action = std::signal(signal, SIG_DFL);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &only, nullptr);
  if (action != SIG_ERR) std::signal(signal, action);
}

}  // namespace stepwatch::cli
