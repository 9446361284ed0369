// The latest steps of a job, from the windows on its logs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "job/job.hpp"
#include "live/log_window.hpp"

namespace stepwatch::analysis {

struct FollowedLog {
  LogWindow window;
  log::Status status = log::Status::running;  ///< It stands in for an ending.
  std::int64_t now_ns = 0;                    ///< On the log's clock.
};

/// One log's part of the budget for windows.
std::size_t log_budget(std::size_t logs);

class JobWindow {
 public:
  /// The logs must outlive it. Throws Error if the options don't fit the run.
  JobWindow(std::span<FollowedLog* const> logs, const Options& options);

  /// Processes that are past, being replaced or long without a step, have no steps after warm-up.
  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const FollowedLog& log_of(const Process& process) const { return *logs_[process.timeline.log_index]; }
  [[nodiscard]] bool is_running() const { return is_running_; }
  /// Whether the middle of some log was skipped.
  [[nodiscard]] bool has_skipped() const { return has_skipped_; }

  /// Whether ranks that keep step begin their windows at the same one, as comparing them takes.
  [[nodiscard]] bool is_aligned() const { return is_aligned_; }
  /// Moves the logs' windows on, for the next JobWindow. This one is then out of date.
  void slide() &&;

 private:
  /// Where a process's window is to begin, in steps since the process did.
  struct Move {
    const Process* process = nullptr;
    std::size_t from = 0;
    std::size_t to = 0;
    std::size_t end = 0;
  };

  [[nodiscard]] std::int64_t age_ns(const Process& process, std::size_t step) const;
  [[nodiscard]] std::int64_t past_age_ns() const;
  void plan_moves(const Options& options);
  static void count_by_clock(std::span<Move> attempt);
  void align(std::span<Move> attempt);

  std::span<FollowedLog* const> logs_;
  Job job_;
  std::vector<Move> moves_;
  bool is_running_ = false;
  bool has_skipped_ = false;
  bool is_aligned_ = true;
};

}  // namespace stepwatch::analysis
