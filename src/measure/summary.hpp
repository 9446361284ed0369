// All the figures of a run, and what is unknown about it. docs/reference/report.md defines each.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/statistics.hpp"
#include "job/job.hpp"
#include "log/job_failure.hpp"
#include "measure/gpus.hpp"
#include "measure/lines/line_report.hpp"
#include "measure/lockstep.hpp"
#include "measure/lost_time.hpp"
#include "measure/memory.hpp"
#include "measure/parallelism.hpp"
#include "measure/setup.hpp"
#include "measure/slow_steps.hpp"

namespace stepwatch::analysis {

struct Rates {
  double steps_per_s = 0;
  std::optional<double> samples_per_s;
  std::optional<double> tokens_per_s;
  std::optional<double> unpadded_tokens_per_s;
  std::optional<double> generated_tokens_per_s;

  /// Without the padding, if that is known.
  [[nodiscard]] std::optional<double> real_tokens_per_s() const {
    return unpadded_tokens_per_s ? unpadded_tokens_per_s : tokens_per_s;
  }
  [[nodiscard]] double padding_share() const {
    return unpadded_tokens_per_s && tokens_per_s > 0
               ? std::max(1 - (*unpadded_tokens_per_s / tokens_per_s.value_or(1)), 0.0)
               : 0;
  }
};

struct PhaseTime {
  double seconds = 0;
  double share = 0;
  double mean_ms = 0;    ///< A step.
  double tracing_s = 0;  ///< Of `seconds`, what tracing some steps closely added.
};

/// The steps after warm-up, of one rank or of the job.
struct Measured {
  double steps = 0;
  double seconds = 0;
  Distribution step_ms;
  Rates throughput;
  Rates training_only;
  std::array<PhaseTime, log::phase_count> phases;

  [[nodiscard]] const PhaseTime& phase(log::Phase which) const { return phases[index_of(which)]; }
  /// Of forward and backward.
  [[nodiscard]] double model_share() const {
    return phase(log::Phase::forward).share + phase(log::Phase::backward).share;
  }
  /// The times that findings and comparisons go by. Its rates stay as they are.
  [[nodiscard]] Measured without_tracing() const;
  /// In a job that the hooks timed, its forward time is then unknown rather than zero.
  [[nodiscard]] bool has_backward_without_forward() const {
    return phase(log::Phase::forward).seconds == 0 && phase(log::Phase::backward).seconds > 0;
  }
};

/// The figures that one rank and the whole job both have.
struct Figures {
  std::size_t restarts = 0;
  std::size_t steps = 0;
  std::size_t warmup_steps = 0;
  std::optional<double> samples;
  std::optional<double> tokens;
  std::optional<double> unpadded_tokens;
  std::optional<double> generated_tokens;
  std::uint64_t dropped_events = 0;

  // All zero without steps.
  double wall_s = 0;
  double warmup_s = 0;
  double startup_s = 0;
  double shutdown_s = 0;

  std::optional<Measured> measured;
  std::optional<LostTime> lost;
};

struct UnfinishedStep {
  std::uint64_t number = 0;
  double seconds = 0;
  log::Phase phase = log::Phase::other;
  std::array<float, log::phase_count> phase_s{};
};

struct RankReport {
  std::int64_t rank = 0;
  std::string host;
  std::int64_t local_size = 1;  ///< Ranks on that host.
  log::Status status = log::Status::finished;
  Figures figures;
  std::optional<UnfinishedStep> partial_step;
  std::optional<std::string> ended_by;         ///< An exception, a signal or an exit status.
  std::vector<log::ThreadStack> stacks;        ///< Of a stall that no step followed, or else of the exception.
  std::optional<std::string> last_collective;  ///< Unless it finished.

  /// Zero without steps after warm-up.
  [[nodiscard]] PhaseTime time_in(log::Phase phase) const {
    return figures.measured ? figures.measured->phase(phase) : PhaseTime{};
  }
};

/// Of the whole job.
struct Mfu {
  double flops_per_s = 0;
  double peak_per_s = 0;
  std::string_view dtype;  ///< Of the table's peak. Empty if the peak was given.

  [[nodiscard]] double share() const { return flops_per_s / peak_per_s; }
};

/// Of one call.
inline double mean_ms_of(const ScopeNode& scope) {
  return 1e3 * scope.seconds() / std::max(static_cast<double>(scope.count), 1.0);
}

/// It is a value: nothing in it points into the job.
struct Summary : LineReport {
  log::Status status = log::Status::finished;
  std::string command;  ///< Empty if no log has it.
  Setup setup;
  std::vector<Applied> applied;
  std::optional<MemoryUse> memory;
  Parallelism parallelism;
  Figures figures;
  std::vector<std::int64_t> missing_ranks;
  SampleSource sample_source = SampleSource::none;
  bool has_device_time = false;  ///< Some rank's steps and phases were timed on its GPU.
  std::vector<RankReport> ranks;
  std::vector<GpuReport> gpus;
  std::optional<double> joules_per_sample;
  std::optional<Mfu> mfu;
  ScopeTrees scopes;  ///< Summed over ranks.
  std::vector<SlowStep> slowest_steps;
  std::vector<std::string> notes;
  /// Why a figure is missing, by its key in the JSON report.
  std::map<std::string, std::string> unknown;
  std::vector<log::Phase> unknown_phases;  ///< Their time is in `other`.

  /// There must be some rank.
  [[nodiscard]] const RankReport& slowest_in(log::Phase phase) const {
    return *std::ranges::max_element(ranks, {},
                                     [phase](const RankReport& rank) { return rank.time_in(phase).mean_ms; });
  }
  [[nodiscard]] bool is_known(log::Phase phase) const { return std::ranges::count(unknown_phases, phase) == 0; }
};

/// `gpus`, `lockstep` and `replay` are the job's, and `charges` are those of its measured steps.
Summary summary_of(const Job& job, std::span<const Gpu> gpus, const Lockstep& lockstep,
                   const std::optional<Replay>& replay, const Charges& charges);

}  // namespace stepwatch::analysis
