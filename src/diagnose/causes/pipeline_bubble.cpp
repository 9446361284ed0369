// A pipeline's stages wait for each other by the schedule, while it fills and drains.
#include <cmath>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// Smaller micro-batches compute less efficiently, so the advice stops where the bubble is this much of the work.
constexpr double advised_bubble_ratio = 0.3;
constexpr std::size_t max_micro_batch_factor = 16;

/// Zero if unknown.
std::size_t samples_a_micro_batch(const Evidence& evidence, std::size_t micro_batches) {
  const Rates& rates = evidence.measured.throughput;
  if (!rates.samples_per_s || rates.steps_per_s <= 0) return 0;
  const auto all = static_cast<double>(micro_batches * evidence.layout().data);
  return static_cast<std::size_t>(std::llround(*rates.samples_per_s / rates.steps_per_s / all));
}

std::string micro_batch_setting(const ProcessProperties& process) {
  const std::string_view setting = process.setting("pipeline");
  if (setting == "torch") return "n_microbatches";
  return setting == "deepspeed" ? "gradient_accumulation_steps" : "num_microbatches";
}

/// Filling and draining take as many passes however many follow. So splitting the micro-batches shortens the bubble in
/// proportion, and adding more of them thins out the rest of the step too.
void advise_micro_batches(const Evidence& evidence, const Replay& replay, Finding& finding) {
  const double bubble = replay.bubble_share();
  std::size_t factor = 2;
  while (bubble > advised_bubble_ratio * replay.busy_share() * static_cast<double>(factor) &&
         factor < max_micro_batch_factor) {
    factor *= 2;
  }
  const std::size_t samples = samples_a_micro_batch(evidence, replay.micro_batches());
  const bool can_split = samples > 0 && samples % 2 == 0;
  while (can_split && samples % factor != 0) factor /= 2;
  const double kept = 1 / static_cast<double>(factor);
  finding.change = {.setting = micro_batch_setting(evidence.properties()),
                    .from = std::to_string(replay.micro_batches()),
                    .to = std::to_string(factor * replay.micro_batches())};
  finding.advice = "Raise " + finding.change->setting + " from " + finding.change->from + " to " + finding.change->to;
  finding.advice += can_split ? ", with " + count_text(samples / factor, "sample") + " in each micro-batch."
                              : ". At the same size of micro-batch, that makes the batch " +
                                    (factor == 2 ? "twice" : std::to_string(factor) + " times") + " as large.";
  predict(finding, speedup_without((can_split ? bubble : 1 - replay.busy_share()) * (1 - kept)));
}

std::optional<Finding> find_pipeline_bubble(const Evidence& evidence) {
  const std::optional<Replay>& replay = evidence.replay;
  if (!replay || replay->bubble_share() < threshold::finding_share) return std::nullopt;
  Finding finding = job_finding(log::Phase::communication, replay->bubble_share());
  advise_micro_batches(evidence, *replay, finding);
  if (finding.lost_share < threshold::necessary_work_share) {
    evidence.notes.push_back("The pipeline's bubble takes " + percent_text(finding.lost_share) + " of the run. " +
                             finding.advice);
    return std::nullopt;
  }
  const double step_s = evidence.lockstep.seconds / evidence.lockstep.steps;
  finding.headline = "The pipeline's stages wait while it fills and drains" + share_text(finding, evidence.job);
  finding.evidence = "With " + count_text(replay->stages(), "stage") + " and " +
                     count_text(replay->micro_batches(), "micro-batch") +
                     ", even the busiest rank has nothing to work on for " +
                     duration_text(finding.lost_share * step_s) + " in each step of " + duration_text(step_s) + ".";
  return finding;
}

}  // namespace

// Evening the stages out needs no other batches, and changes the bubble.
const Cause causes::pipeline_bubble{
    .id = "pipeline_bubble", .find = find_pipeline_bubble, .follows = &causes::straggler, .gain_is_of_whole_job = true};

}  // namespace stepwatch::analysis
