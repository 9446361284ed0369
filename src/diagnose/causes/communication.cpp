// All ranks wait in collectives, and nobody is late.

#include "base/wording.hpp"
#include "diagnose/phase_cost.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {

std::optional<Finding> find_communication(const Evidence& evidence) {
  const double cost = evidence.lockstep.common_wait_share;
  if (cost < threshold::necessary_work_share) return std::nullopt;
  // The rank that the others wait for may be one that wasn't recorded.
  if (!evidence.job.missing_ranks.empty()) {
    evidence.notes.push_back("All recorded ranks wait for " + percent_text(cost) +
                             " of the run: for the network, or for a rank that is missing.");
    return std::nullopt;
  }
  Finding finding = job_finding("communication", log::Phase::communication, cost);
  finding.speedup = speedup_without(cost / 2);  // As advised.
  const double step_s = evidence.lockstep.seconds / evidence.lockstep.steps;
  finding.headline = "All ranks wait for the exchange itself" + cost_text(finding);
  finding.evidence = "Even the last rank to arrive waits " + duration_text(cost * step_s) + " in each step of " +
                     duration_text(step_s) + ".";
  finding.advice =
      "Halve the traffic a sample: double the batch, accumulate under no_sync(), or send gradients in bf16. Check "
      "that the fastest network is in use (NCCL_DEBUG=INFO).";
  return finding;
}

}  // namespace stepwatch::analysis
