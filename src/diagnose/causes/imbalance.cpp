// A different rank holds the others up in each step.

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

std::optional<Finding> find_imbalance(const Evidence& evidence) {
  const Lateness& lateness = evidence.lateness;
  if (lateness.imbalance_share < threshold::finding_share || lateness.uneven_steps < threshold::min_uneven_steps) {
    return std::nullopt;
  }
  const std::string share = percent_text(lateness.imbalance_share);
  const std::string phase{name_of(lateness.uneven_phase)};
  if (lateness.leader_share > threshold::max_leader_share) {
    evidence.notes.push_back("Rank " + std::to_string(evidence.job.ranks[lateness.leader].id) + " is slow in " + phase +
                             ", but the job would gain little from that alone.");
    return std::nullopt;
  }
  if (lateness.imbalance_share < threshold::necessary_work_share) {
    evidence.notes.push_back("Uneven work among the ranks, mostly in " + phase + ", takes " + share + " of the run.");
    return std::nullopt;
  }
  Finding finding = job_finding(lateness.uneven_phase, lateness.imbalance_share);
  finding.headline = "In each step a different rank holds the others up" + cost_text(finding, evidence.job);
  finding.evidence = "The last rank trains for " + duration_text(lateness.longest_s) + " a step and the mean one for " +
                     duration_text(lateness.mean_s) + ", with the largest gap in " + phase +
                     ". No rank causes more than " + percent_text(lateness.leader_share) + " of that.";
  finding.advice =
      lateness.uneven_phase == log::Phase::data
          ? "Raise num_workers and prefetch_factor, so that slow batches are made ahead of time."
          : "Give the ranks equal work in each step: group samples by length, or pack them to a fixed size.";
  return finding;
}

bool is_imbalance_due_to(const Finding& symptom, const Finding& root, const Evidence& /*evidence*/) {
  return slows_everything(root, symptom) ||
         (root.cause->is_about_input && root.phase == symptom.phase && !is_mostly_uneven(symptom, root));
}

}  // namespace

const Cause causes::imbalance{.id = "imbalance", .find = find_imbalance, .is_symptom_of = is_imbalance_due_to};

}  // namespace stepwatch::analysis
