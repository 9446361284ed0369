// The little that a comparison needs of a run, so that only one job is in memory at a time.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "compare/noise.hpp"
#include "compare/work_model.hpp"
#include "diagnose/report.hpp"
#include "job/job.hpp"
#include "measure/lines/lines.hpp"
#include "measure/setup.hpp"

namespace stepwatch::analysis {

/// What time is divided by.
enum class WorkUnit : std::uint8_t { sample, step, token /* without padding, where that is known */ };

constexpr const char* name_of(WorkUnit unit) {
  if (unit == WorkUnit::token) return "token";
  return unit == WorkUnit::sample ? "sample" : "step";
}

/// The job's wall time for one unit of work.
struct UnitCost {
  double seconds = 0;
  std::optional<Variance> noise;  ///< Relative to `seconds`. Nothing if the run is too short to show it.
};

struct ComparedRun {
  std::string name;
  std::string verdict;
  log::Status status = log::Status::finished;
  std::size_t steps = 0;  ///< With warm-up.
  bool was_restarted = false;
  bool lacks_ranks = false;
  bool lacks_steps = false;  ///< They were among the dropped events, so its figures are wrong.

  UnitCost per_step;
  std::optional<UnitCost> per_sample;
  std::optional<UnitCost> per_token;
  /// Nobody looked for padding among tokens that the job counted itself, or in a log of the first release.
  enum class Padding : std::uint8_t { left_out, none_seen, unknown } padding = Padding::unknown;
  WorkModel work;
  /// What it adds to the noise that a run of another length may end just before or after a checkpoint or evaluation.
  double cut_variance = 0;
  std::array<std::optional<double>, log::phase_count> phase_shares;  ///< An unknown one is part of `other`.
  std::vector<Line> lines;
  Setup setup;

  [[nodiscard]] UnitCost cost(WorkUnit unit) const {
    if (unit == WorkUnit::step) return per_step;
    return (unit == WorkUnit::token ? per_token : per_sample).value_or(per_step);
  }
};

/// Throws Error if the job has no step to measure.
ComparedRun to_compare(std::string name, const Job& job, const Report& report);
inline ComparedRun to_compare(std::string name, const Job& job) {
  return to_compare(std::move(name), job, analyse(job));
}

}  // namespace stepwatch::analysis
