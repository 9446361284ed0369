// The background thread on which NVML is loaded and queried, so that the job never waits for it.
#pragma once

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "probes/gpu/nvml.hpp"

namespace stepwatch::probes {

/// What the job shares with such a thread. A query may never return, so nobody joins the thread, and it keeps this
/// object alive. The lock is never held during a query.
class NvmlThread : public std::enable_shared_from_this<NvmlThread> {
 public:
  virtual ~NvmlThread() = default;

  /// Call it once, on an object that a shared_ptr owns.
  void start(const char* thread_name);
  /// It returns at once. A sample that is under way is the last.
  void stop();
  /// Whether this is a forked child, which doesn't have the thread and may see the lock held. It must call no other.
  [[nodiscard]] bool is_inherited() const { return ::getpid() != owner_; }

 protected:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  /// On the thread, at the time that was last scheduled. Throws NvmlError if nothing more can be sampled.
  virtual void sample(const Nvml& nvml) = 0;
  /// On the thread, which then stops.
  virtual void fail(const std::string& reason) = 0;

  [[nodiscard]] Lock lock() { return Lock{mutex_}; }

  // These need the lock.
  /// Of one sample, in place of any that was scheduled before.
  void schedule(std::optional<Clock::time_point> time);
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }
  /// Waits until `is_done`, which is asked again after each sample, or until the thread stops. False if time ran out.
  template <typename Condition>
  bool wait_for(Lock& held, Clock::duration timeout, const Condition& is_done) {
    return changed_.wait_for(held, timeout, [&] { return is_stopped_ || is_done(); });
  }

 private:
  bool wait_for_next_sample();

  const pid_t owner_ = ::getpid();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Clock::time_point> next_sample_;
  bool is_stopped_ = false;
};

}  // namespace stepwatch::probes
