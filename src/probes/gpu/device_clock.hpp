// Puts the times of CUDA events on the host's clock, without a synchronisation.
//
// The driver only gives the time between two events. But a GPU can't reach an event before it is queued, nor
// before a query that found it unfinished. The tightest of those bounds is the offset between the clocks. It is
// right to microseconds whenever the GPU has run dry, which is when it matters.
#pragma once

#include <algorithm>
#include <limits>

namespace stepwatch::probes {

/// Nanoseconds as doubles: whole ones would add up their rounding.
class DeviceClock {
 public:
  /// Takes the next event, which the GPU reached `elapsed_ns` after the last, and between those times of the host.
  /// Returns when that was.
  double place(double elapsed_ns, double not_before_ns, double not_after_ns) {
    // Always erring early lets the bounds pull the estimate along, whichever clock is the faster.
    constexpr double max_drift = 100e-6;
    const double estimate_ns = last_ns_ + elapsed_ns - (max_drift * std::max(elapsed_ns, 0.0));
    last_ns_ = std::min(std::max(estimate_ns, not_before_ns), not_after_ns);
    return last_ns_;
  }

 private:
  double last_ns_ = std::numeric_limits<double>::lowest();
};

}  // namespace stepwatch::probes
