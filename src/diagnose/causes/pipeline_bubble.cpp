// A pipeline's stages wait for each other by the schedule, while it fills and drains.
#include <algorithm>
#include <cmath>
#include <optional>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// Smaller micro-batches compute less efficiently, so the advice stops where the bubble is this much of the work.
constexpr double advised_bubble_ratio = 0.3;
constexpr std::size_t max_micro_batch_factor = 16;
/// About what Python, the dispatcher and autograd take for a node of the graph in both passes, whatever its size.
constexpr double seconds_a_node = 20e-6;

/// Zero if unknown.
std::size_t samples_a_micro_batch(const Evidence& evidence, std::size_t micro_batches) {
  const Rates& rates = evidence.measured.throughput;
  if (!rates.samples_per_s || rates.steps_per_s <= 0) return 0;
  const auto all = static_cast<double>(micro_batches * evidence.layout().data);
  return static_cast<std::size_t>(std::llround(*rates.samples_per_s / rates.steps_per_s / all));
}

const char* micro_batch_setting(const ProcessProperties& process) {
  const std::string_view setting = process.setting("pipeline");
  if (setting == "torch") return "n_microbatches";
  return setting == "deepspeed" ? "gradient_accumulation_steps" : "num_microbatches";
}

/// Of the run, what the busiest rank's passes would take however small the micro-batches were.
double fixed_share(const Evidence& evidence, const Replay& replay) {
  double nodes = 0;
  for (const Rank& rank : evidence.job.ranks) {
    nodes = std::max(nodes, rank.processes.back().timeline.properties.graph_nodes);
  }
  const double graphs =
      static_cast<double>(replay.micro_batches() * replay.stages()) / static_cast<double>(evidence.layout().pipeline);
  return std::min(graphs * nodes * seconds_a_node * evidence.lockstep.steps / evidence.lockstep.seconds,
                  replay.busy_share());
}

/// Filling and draining take as many passes however many follow, so they shrink with the passes. A GPU hides the fixed
/// costs for as long as it has more to do.
double saved_by_splitting(const Evidence& evidence, const Replay& replay, std::size_t factor) {
  const auto parts = static_cast<double>(factor);
  const double busy = replay.busy_share();
  const double fixed = fixed_share(evidence, replay);
  const double split_busy =
      evidence.summary.has_device_time ? std::max(busy, parts * fixed) : busy + ((parts - 1) * fixed);
  return busy + replay.bubble_share() - (split_busy * (1 + (replay.bubble_share() / busy / parts)));
}

/// By how much to multiply the micro-batches, and the share of the run that this saves.
struct Increase {
  std::size_t factor;
  double saved;
};

/// More micro-batches of the same size thin out the bubble and the rest of the step.
Increase by_growing(const Replay& replay) {
  std::size_t factor = 2;
  while (replay.bubble_share() > advised_bubble_ratio * replay.busy_share() * static_cast<double>(factor) &&
         factor < max_micro_batch_factor) {
    factor *= 2;
  }
  return {.factor = factor, .saved = (1 - replay.busy_share()) * (1 - (1 / static_cast<double>(factor)))};
}

/// Empty where micro-batches of `samples` can't be split, or that gains too little.
std::optional<Increase> by_splitting(const Evidence& evidence, const Replay& replay, std::size_t samples,
                                     std::size_t max_factor) {
  std::optional<Increase> best;
  for (std::size_t factor = 2; factor <= max_factor && samples > 0 && samples % factor == 0; factor *= 2) {
    const double saved = saved_by_splitting(evidence, replay, factor);
    if (saved < (best ? best->saved : threshold::note_share)) break;
    best = {.factor = factor, .saved = saved};
  }
  return best;
}

void advise_micro_batches(const Evidence& evidence, const Replay& replay, Finding& finding) {
  const std::size_t samples = samples_a_micro_batch(evidence, replay.micro_batches());
  const Increase grown = by_growing(replay);
  const std::optional<Increase> split = by_splitting(evidence, replay, samples, grown.factor);
  const auto [factor, saved] = split.value_or(grown);
  finding.change = {.setting = micro_batch_setting(evidence.properties()),
                    .from = std::to_string(replay.micro_batches()),
                    .to = std::to_string(factor * replay.micro_batches())};
  finding.advice = "Raise " + finding.change->setting + " from " + finding.change->from + " to " + finding.change->to;
  finding.advice += split ? ", with " + count_text(samples / factor, "sample") + " in each micro-batch."
                          : ". At the same size of micro-batch, that makes the batch " +
                                (factor == 2 ? "twice" : std::to_string(factor) + " times") + " as large.";
  predict(finding, speedup_without(saved));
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
