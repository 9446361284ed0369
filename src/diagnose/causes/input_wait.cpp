// The job waits for batches, and the run can't tell why.
#include "diagnose/phase_cost.hpp"

namespace stepwatch::analysis {

std::optional<Finding> find_input_wait(const Evidence& evidence) {
  const InputProfile& input = evidence.input;
  if (!input.waits_because(InputProfile::Reason::unknown)) return std::nullopt;
  Finding finding = job_finding("input_wait", log::Phase::data, input.waiting_share);
  finding.headline = "The job waits for batches" + share_text(finding);
  finding.evidence = input.waiting_text() + ". The run doesn't show whether that is decoding or storage.";
  finding.advice = "Load in more workers. If that doesn't help, check the storage.";
  return finding;
}

}  // namespace stepwatch::analysis
