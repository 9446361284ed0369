// Everything that `stepwatch top` says about a run. Formats only lay it out; docs/guides/top.md defines each figure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/report.hpp"

namespace stepwatch::analysis {

class JobWindow;

/// One step of the job, or the silence since the last.
struct Pace {
  double seconds = 0;
  double rate = 0;  ///< Samples a second if they are known, else steps.
};

struct RankWork {
  std::int64_t rank = 0;
  std::string host;
  double work_ms = 0;                    ///< A step, without the wait for other ranks.
  double excess_ms = 0;                  ///< Over the median rank.
  log::Phase phase = log::Phase::other;  ///< In which it is furthest over.
};

/// A rank that is stuck, or dead while the job goes on.
struct StalledRank {
  std::int64_t rank = 0;
  std::string host;
  log::Status status = log::Status::running;
  std::uint64_t step = 0;  ///< Zero in a preview.
  log::Phase phase = log::Phase::other;
  double seconds = 0;  ///< In that phase, or since it died.
};

struct LiveView {
  enum class State : std::uint8_t { reading, waiting, following, deleted };

  State state = State::reading;  ///< It waits while the run has no log.
  double read_share = 0;         ///< While it is reading, or a preview.
  /// The middle of the logs has yet to be read. So there is no step number, total, finding, line or MFU.
  bool is_preview = false;
  log::Status status = log::Status::running;

  // Of the whole run.
  std::size_t ranks = 0;
  std::vector<std::int64_t> missing_ranks;
  std::size_t restarts = 0;
  std::uint64_t step = 0;  ///< The number of the last that has ended.
  std::optional<double> samples;
  std::optional<double> tokens;
  double wall_s = 0;
  std::uint64_t dropped_events = 0;

  // Of the window.
  std::optional<Measured> measured;
  std::string why_unmeasured;
  std::vector<log::Phase> unknown_phases;
  std::vector<log::Phase> pending_phases;  ///< In a preview.
  std::optional<double> mfu;
  std::vector<Pace> history;
  std::vector<Finding> findings;
  std::vector<Line> lines;
  std::vector<RankWork> slowest_ranks;  ///< Slowest first. Empty for one rank.
  std::vector<GpuReport> gpus;          ///< With the latest readings, while the job runs.

  std::vector<StalledRank> stalls;  ///< The odd ones out first: the rest are probably waiting for them.

  [[nodiscard]] bool has_ended() const { return state == State::following && status != log::Status::running; }
};

LiveView view_of(const JobWindow& window);

}  // namespace stepwatch::analysis
