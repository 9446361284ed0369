// Generated jobs for the tests of the causes.
#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "script.hpp"

namespace stepwatch::test {

/// Healthy steps of 20 ms. `extra` adds to each, between its backward pass and its update, and is given its number.
inline Script loop(int steps, const std::function<void(Script&, int)>& extra) {
  Script job;
  for (int step = 1; step <= steps; ++step) {
    job.fetch().forward().scope("forward", 4).backward().scope("backward", 8);
    extra(job, step);
    job.update();
  }
  return job;
}

/// Of 1,024, one in fifty is missing, and one in ten is a straggler.
inline std::vector<Script> a_thousand_ranks() {
  constexpr int world_size = 1024;
  std::vector<Script> ranks;
  for (int rank = 0; rank < world_size; ++rank) {
    if (rank % 50 == 7) continue;
    const int late_ms = rank % 10 == 3 ? 20 : 0;
    Script& script = ranks.emplace_back().rank(rank, world_size);
    for (int i = 0; i < 8; ++i) script.scope("forward", 10 + late_ms).scope("communication", 21 - late_ms).step();
  }
  return ranks;
}

/// In cores.
struct CoreShares {
  double running = 0;
  double queued = 0;
  double process = 0;
  double throttled = 0;
};

inline void add_core_gauges(Script& job, const CoreShares& shares, int elapsed_ms) {
  const auto total_us = [elapsed_ms](double share) {
    return static_cast<std::uint64_t>(std::llround(1e3 * elapsed_ms * share));
  };
  job.gauge(log::Gauge::thread_running, total_us(shares.running))
      .gauge(log::Gauge::thread_queued, total_us(shares.queued))
      .gauge(log::Gauge::process_running, total_us(shares.process))
      .gauge(log::Gauge::cgroup_throttled, total_us(shares.throttled));
}

inline Script with_cores(const CoreShares& shares) {
  return loop(100, [&](Script& job, int step) { add_core_gauges(job, shares, 20 * step); });
}

inline std::vector<std::string> causes_of(const analysis::Report& report) {
  std::vector<std::string> causes;
  causes.reserve(report.findings.size());
  for (const analysis::Finding& finding : report.findings) causes.emplace_back(finding.cause->id);
  return causes;
}

}  // namespace stepwatch::test
