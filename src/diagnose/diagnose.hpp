// One function for each cause, each in a file of its own. docs/reports.md says what they mean.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "diagnose/input_profile.hpp"
#include "diagnose/lateness.hpp"
#include "diagnose/report.hpp"
#include "measure/lockstep.hpp"

namespace stepwatch::analysis {

/// What every cause is judged on.
struct Evidence {
  const Job& job;
  const Report& report;  ///< With its figures, ranks, GPUs and slowest steps.
  const Measured& measured;
  std::span<const Gpu> gpus;
  const Lockstep& lockstep;
  Lateness lateness;
  InputProfile input;  ///< Of the ranks that aren't stragglers in loading.
  /// For what a cause sees, but is too small or too uncertain for a finding.
  std::vector<std::string>& notes;

  /// At least the phase's share, so that two ranks' different faults don't hide each other.
  [[nodiscard]] double cost(log::Phase phase) const {
    return std::max(lockstep.cost[index_of(phase)], measured.phase(phase).share);
  }
};

std::optional<Finding> find_input_cpu(const Evidence& evidence);
std::optional<Finding> find_input_io(const Evidence& evidence);
std::optional<Finding> find_input_startup(const Evidence& evidence);
std::optional<Finding> find_input_wait(const Evidence& evidence);
std::optional<Finding> find_host_code(const Evidence& evidence);
std::optional<Finding> find_gc(const Evidence& evidence);
std::optional<Finding> find_checkpoint(const Evidence& evidence);
std::optional<Finding> find_optimizer(const Evidence& evidence);
std::optional<Finding> find_evaluation(const Evidence& evidence);
std::optional<Finding> find_recompile(const Evidence& evidence);
std::optional<Finding> find_cpu_contention(const Evidence& evidence);
std::optional<Finding> find_straggler(const Evidence& evidence);
std::optional<Finding> find_imbalance(const Evidence& evidence);
std::optional<Finding> find_communication(const Evidence& evidence);
std::optional<Finding> find_drift(const Evidence& evidence);
std::optional<Finding> find_gpu_starved(const Evidence& evidence);
std::optional<Finding> find_gpu_throttle(const Evidence& evidence);
std::optional<Finding> find_memory_growth(const Evidence& evidence);

inline constexpr std::array causes{
    find_input_cpu,  find_input_io,      find_input_startup, find_input_wait,  find_host_code,      find_gc,
    find_checkpoint, find_optimizer,     find_evaluation,    find_recompile,   find_cpu_contention, find_straggler,
    find_imbalance,  find_communication, find_drift,         find_gpu_starved, find_gpu_throttle,   find_memory_growth};

/// Takes out the findings that are only what another one looks like from elsewhere.
void drop_symptoms(const Evidence& evidence, std::vector<Finding>& findings);

}  // namespace stepwatch::analysis
