// How a job's ranks work together: what they wait for each other in, and what evening their work out would gain.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "measure/replay.hpp"

namespace stepwatch::analysis {

struct PhaseTime;

/// All collectives of one kind, on groups of one name and size. The figures are a step's, and means over the ranks.
struct CollectiveTime {
  log::CollectiveKind kind = log::CollectiveKind::unknown;
  std::string group;  ///< Empty if unknown, and then it has no `ranks`.
  std::size_t ranks = 0;
  std::string backend;
  double calls = 0;
  double bytes = 0;  ///< Zero if unknown.
  double wait_ms = 0;
  double share = 0;  ///< Of the run.
};

struct PipelineFigures {
  std::size_t stages = 0;
  std::size_t micro_batches = 0;
  double bubble_share = 0;
};

struct Parallelism {
  std::optional<Layout> layout;
  std::vector<CollectiveTime> collectives;  ///< Costliest first. They add up to `communication`.
  std::optional<PipelineFigures> pipeline;
  std::optional<double> balanced_speedup;
};

/// `communication` has the time of that phase.
Parallelism parallelism_of(const Job& job, const Lockstep& lockstep, const std::optional<Replay>& replay,
                           const PhaseTime& communication, std::map<std::string, std::string>& unknown);

/// "all_reduce on the data group", or "all_reduce" if that is unknown.
std::string collective_text(log::CollectiveKind kind, std::string_view group);
/// "all_reduce of 4.00 MiB on the tensor group of ranks 2-3". Nothing if it entered none.
std::optional<std::string> last_collective_text(const Timeline& timeline);

}  // namespace stepwatch::analysis
