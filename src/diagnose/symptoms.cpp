// Which findings are only the symptoms of others.
#include <algorithm>

#include "diagnose/diagnose.hpp"
#include "diagnose/thresholds.hpp"
#include "measure/growth.hpp"
#include "measure/readings.hpp"

namespace stepwatch::analysis {
namespace {

bool concerns_ranks_of(const Finding& cause, const Finding& symptom) {
  return cause.ranks && symptom.ranks && std::ranges::includes(*cause.ranks, *symptom.ranks);
}

/// The most of the run that touching fresh memory for the first time can have taken.
double max_allocation_share(const Job& job) {
  double max_mib_per_s = 0;
  for (const Rank& rank : job.ranks) {
    const auto growth = sustained_growth(measured_readings(rank.processes.back(), log::Gauge::host_memory));
    if (growth) max_mib_per_s = std::max(max_mib_per_s, growth->per_s() / 1024);
  }
  return max_mib_per_s * max_seconds_a_fresh_mib;
}

bool is_input(const Finding& finding) { return finding.cause.starts_with("input_"); }

/// Waits for data that take turns among the ranks cost the job at least what they cost each rank.
bool is_mostly_uneven(const Finding& imbalance, const Finding& input) {
  return imbalance.lost_share >= threshold::uneven_input_ratio * input.lost_share;
}

bool explains(const Evidence& evidence, const Finding& cause, const Finding& symptom) {
  const bool is_big_enough = cause.lost_share >= threshold::main_reason_share * symptom.lost_share;
  const bool slows_everything = (cause.cause == "cpu_contention" || cause.cause == "gpu_throttle") && is_big_enough;
  const bool shares_phase = cause.phase == symptom.phase;
  if (cause.cause == "drift") {  // A phase that is large only because it has been growing.
    return shares_phase && symptom.lost_share - cause.lost_share < threshold::finding_share;
  }
  if (symptom.cause == "straggler") return slows_everything && concerns_ranks_of(cause, symptom);
  if (symptom.cause == "imbalance") {
    return slows_everything || (is_input(cause) && shares_phase && !is_mostly_uneven(symptom, cause));
  }
  if (is_input(symptom)) return cause.cause == "imbalance" && shares_phase && is_mostly_uneven(cause, symptom);
  // In a pipeline, a late stage makes even the last rank wait.
  if (symptom.cause == "communication")
    return cause.cause == "straggler" || cause.cause == "imbalance" || slows_everything;
  if (symptom.cause == "drift") return slows_everything;
  if (symptom.cause == "host_code") {
    return cause.cause == "memory_growth" && symptom.lost_share <= max_allocation_share(evidence.job);
  }
  if (symptom.cause == "gpu_starved") return cause.cause == "cpu_contention";
  // Workers that can't keep up take every core that they can get.
  return symptom.cause == "cpu_contention" && cause.cause == "input_cpu" && is_big_enough && evidence.input.loader &&
         evidence.input.loader->workers >= evidence.input.cores_per_rank;
}

}  // namespace

/// One at a time, so that findings that explain each other don't all go.
void drop_symptoms(const Evidence& evidence, std::vector<Finding>& findings) {
  for (auto symptom = findings.begin(); symptom != findings.end();) {
    const bool is_explained = std::ranges::any_of(
        findings, [&](const Finding& cause) { return &cause != &*symptom && explains(evidence, cause, *symptom); });
    symptom = is_explained ? findings.erase(symptom) : symptom + 1;
  }
}

}  // namespace stepwatch::analysis
