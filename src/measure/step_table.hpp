// A job's steps as rows: one for each rank and step.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "job/job.hpp"

namespace stepwatch::analysis {

struct StepRow {
  std::int64_t rank = 0;
  std::size_t restart = 0;
  std::uint64_t step = 0;
  bool warmup = false;
  double start_s = 0;  ///< Since the rank's first step began.
  double step_ms = 0;
  std::optional<std::int64_t> samples;
  std::optional<std::int64_t> tokens;
  std::array<double, log::phase_count> phase_ms{};
  std::optional<std::int64_t> peak_allocated_bytes;  ///< By PyTorch, on the GPU.
  std::vector<double> scope_ms;                      ///< In the order of `step_scope_names`.
};

/// Calls `visit(name, value)` for each of a row's own columns, in order. The names are public, and so are the
/// positions: a new phase's column follows those of the scopes.
template <typename Visit, typename AddScopes = void (*)()>
void for_each_column(const StepRow& row, Visit visit, AddScopes add_scopes = [] {}) {
  static const auto phase_columns = [] {
    std::array<std::string, log::phase_count> names;
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = std::string{name_of(static_cast<log::Phase>(i))} + "_ms";
    return names;
  }();
  visit("rank", row.rank);
  visit("restart", row.restart);
  visit("step", row.step);
  visit("warmup", row.warmup);
  visit("start_s", row.start_s);
  visit("step_ms", row.step_ms);
  visit("samples", row.samples);
  visit("tokens", row.tokens);
  constexpr std::size_t first_phases = index_of(log::Phase::other) + 1;
  for (std::size_t i = 0; i < first_phases; ++i) visit(phase_columns[i].c_str(), row.phase_ms[i]);
  visit("peak_allocated_bytes", row.peak_allocated_bytes);
  add_scopes();
  for (std::size_t i = first_phases; i < log::phase_count; ++i) visit(phase_columns[i].c_str(), row.phase_ms[i]);
}

/// The scopes and timers that have a time for each step. None unless the job was loaded with that detail.
std::vector<std::string> step_scope_names(const Job& job);

void for_each_step_row(const Job& job, const std::function<void(const StepRow&)>& visit);

/// Sums over all of a rank's finished steps. Unlike the report's figures they include the warm-up, and so never fall.
struct RankTotals {
  std::size_t steps = 0;
  Counts counts;
  std::array<double, log::phase_count> phase_s{};
};

inline RankTotals totals_of(const Rank& rank) {
  RankTotals totals;
  for (const Process& process : rank.processes) {
    for (const Step& step : process.timeline.steps) {
      ++totals.steps;
      totals.counts += step.counts;
      for (std::size_t i = 0; i < log::phase_count; ++i) totals.phase_s[i] += step.phase_s[i];
    }
  }
  return totals;
}

}  // namespace stepwatch::analysis
