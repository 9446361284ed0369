// Rollouts take most of the step.
#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

std::string advice_on_rollouts(const Evidence& evidence) {
  if (evidence.timeline().rollouts.lack_cache) {
    return "For each new token, the model is given all the earlier ones again. Keep their keys and values in a cache, "
           "and give it only the latest.";
  }
  const ProcessProperties& process = evidence.properties();
  if (process.setting("rollouts").empty()) {
    return "Each new token costs a whole forward, however few rows it has. Sample more rows at once, and use them for "
           "several updates, or sample fewer tokens.";
  }
  const bool could_use_vllm = process.setting("rollouts") != "vllm" && process.setting("device") == "cuda";
  return std::string{could_use_vllm ? "Set use_vllm=True. Or sample" : "Sample"} +
         " more rows at once with steps_per_generation, use them again with num_iterations, or lower "
         "max_completion_length.";
}

std::optional<Finding> find_generation(const Evidence& evidence) {
  using enum log::Phase;
  const PhaseTime& time = evidence.measured.phase(generation);
  // A job that only generates has nothing else to spend its time on.
  if (evidence.cost(generation) < threshold::main_reason_share || evidence.measured.phase(backward).seconds == 0) {
    return std::nullopt;
  }
  Finding finding = phase_finding(generation, evidence);
  finding.headline = "Training waits for its rollouts" + cost_text(finding, evidence.job);
  finding.evidence = "Sampling from the model takes " + duration_text(time.mean_ms / 1e3) + " a step";
  if (const auto tokens_per_s = evidence.measured.throughput.generated_tokens_per_s; tokens_per_s && time.share > 0) {
    finding.evidence += ", at " + number_text(*tokens_per_s / time.share) + " tokens a second";
  }
  const double learning_ms = evidence.measured.phase(forward).mean_ms + evidence.measured.phase(backward).mean_ms;
  finding.evidence += ", against " + duration_text(learning_ms / 1e3) + " for forward and backward together.";
  finding.advice = advice_on_rollouts(evidence);
  return finding;
}

}  // namespace

const Cause causes::generation{.id = "generation", .find = find_generation, .place = Cause::Place::caller};

}  // namespace stepwatch::analysis
