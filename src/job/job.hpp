// A run's processes, sorted into ranks.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "job/layout.hpp"
#include "log/flops.hpp"
#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

struct Options {
  std::optional<std::size_t> warmup;         ///< Leading steps of each process. Detected if not given.
  std::optional<std::size_t> data_parallel;  ///< Ranks that have batches of their own. By the layout, if not given.
  log::Flops flops{};  // NOLINT(readability-redundant-member-init): callers may leave it out without a warning.
};

/// What ran as a rank in one attempt (attempts.hpp).
struct Process {
  Timeline timeline;
  std::size_t warmup = 0;
  std::int64_t origin_ns = 0;  ///< Since the origin of the rank's first process. It may be the older one.
};

struct Rank {
  std::int64_t id = 0;
  std::vector<Process> processes;  ///< In order, and never empty.
  /// Those of its processes, if it missed some of the job's: an elastic job may restart with more ranks or fewer.
  std::vector<std::size_t> attempts{};  // NOLINT(readability-redundant-member-init): callers may leave it out.
  bool is_retired = false;              ///< The job went on with a world that is too small to have this rank.

  /// How often the job had been restarted when that process ran.
  [[nodiscard]] std::size_t attempt_of(std::size_t process) const {
    return attempts.empty() ? process : attempts[process];
  }
};

struct Job {
  std::vector<Rank> ranks;  ///< By id.
  std::vector<std::int64_t> missing_ranks;
  std::vector<Timeline> launchers;
  std::size_t helpers = 0;           ///< Processes that were left out because they took no step.
  std::size_t unreadable_logs = 0;   ///< Left out because nothing in them is of use.
  bool is_window = false;            ///< It has only the latest steps of a run.
  bool ranks_are_guessed = false;    ///< Processes ran side by side under one rank, and were numbered by us.
  bool may_be_several_runs = false;  ///< The logs of its directories don't show that they are one job's.
  bool run_ids_differ = false;       ///< Of the directories that may be.
  std::string inner_run;             ///< Where a launcher below the run's own recorded instead, if one did.
  std::optional<Layout> layout;
  /// Below 1 where ranks share their batches, so that each batch counts once.
  double distinct_batch_share = 1;
  log::Flops flops;  ///< From the options. It overrides what the ranks recorded.
  log::Status status = log::Status::finished;

  /// What a sum of the ranks' counts is multiplied by. Of ranks that share a batch, often only some load it.
  [[nodiscard]] double count_weight(std::size_t ranks_without_count) const;
};

/// With the ranks that weren't recorded.
inline std::size_t world_size_of(const Job& job) { return job.ranks.size() + job.missing_ranks.size(); }

/// A property of the first of `processes` that has it. `get` is a member of ProcessProperties, or a function of it.
template <typename Get>
auto first_known(std::span<const Process* const> processes, Get get) {
  using Value = std::remove_cvref_t<std::invoke_result_t<Get, const ProcessProperties&>>;
  for (const Process* process : processes) {
    if (Value value = std::invoke(get, process->timeline.properties); value != Value{}) return value;
  }
  return Value{};
}

/// Throws Error if the options don't fit the run.
Job assemble_job(std::vector<Timeline> timelines, const Options& options);

/// Of the steps after the first. Zero without any.
double later_median_ns(const Timeline& timeline);

/// The number of leading steps that are much slower than the rest.
std::size_t detect_warmup(const Timeline& timeline);

}  // namespace stepwatch::analysis
