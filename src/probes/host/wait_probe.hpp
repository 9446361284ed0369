// Finds out whether a wait for data was spent computing or sleeping.
//
// That takes a few system calls at each end, which a short fetch can't afford. So waits pay for their own
// probing: each one earns a small share of its length, and a probe runs only while there are earnings left.
// A loop that never waits makes no system call.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "record/clock.hpp"
#include "record/record.hpp"

namespace stepwatch::probes {

struct CpuUse {
  std::int64_t running_ns = 0;
  std::int64_t queued_ns = 0;  ///< Runnable, but without a core.

  CpuUse operator-(const CpuUse& earlier) const {
    return {.running_ns = running_ns - earlier.running_ns, .queued_ns = queued_ns - earlier.queued_ns};
  }
};

inline constexpr pid_t this_thread = 0;

/// The totals so far of a process, or of `this_thread`.
std::optional<CpuUse> read_cpu_use(pid_t producer);

class WaitProbe {
 public:
  /// Whether the next wait will be probed, and so whether its producer is worth finding.
  [[nodiscard]] bool can_afford() const { return earnings_ns_ > 0; }

  /// `producer` makes the batch, if that is known. An inner wait takes over from an outer one: it knows better.
  void begin(std::optional<pid_t> producer);
  /// Adds what was found out, if anything, to the events that end the wait.
  void end(record::Group& ending);
  void cancel() { is_waiting_ = false; }

 private:
  struct Reading {
    CpuUse producer;
    CpuUse receiver;  ///< This thread, if the producer is a worker.
  };

  std::optional<Reading> paid_read();
  void end_probed(record::Group& ending);

  std::int64_t earnings_ns_ = 0;
  record::Stopwatch waited_;
  bool is_waiting_ = false;
  bool has_earned_ = false;
  pid_t producer_ = this_thread;
  std::optional<Reading> at_begin_;
};

/// The calling thread's.
inline WaitProbe& wait_probe() {
  STEPWATCH_DETAIL_FAST_TLS static constinit thread_local WaitProbe probe;
  return probe;
}

}  // namespace stepwatch::probes
