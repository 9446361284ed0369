// The launcher analyses only in a child process. Whatever a run's size or damage does to that child, the launcher
// lives on, and with it the job and its exit status.
#pragma once

#include <chrono>
#include <csignal>
#include <cstdint>
#include <functional>

namespace stepwatch::cli {

/// Well within the grace that schedulers give a job after SIGTERM: Docker's is 10 s.
inline constexpr std::chrono::seconds max_analysis_time{5};
inline constexpr std::int64_t max_analysis_bytes = std::int64_t{1} << 30U;

enum class BoundedEnd : std::uint8_t { finished, out_of_time, out_of_memory, interrupted, crashed };

/// Runs `work` in a child, within those limits, or until one of the blocked signals `interrupts` comes.
BoundedEnd run_bounded(const std::function<void()>& work, const sigset_t& interrupts = {});

}  // namespace stepwatch::cli
