// Activation checkpointing pays for memory that isn't needed.
#include <algorithm>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// The estimate is of a few batches, and an allocator needs room to spare.
constexpr double activation_margin = 1.5;

/// On the rank that has least, at its fullest.
std::optional<double> free_bytes_of(const Evidence& evidence) {
  std::optional<double> min_bytes;
  const auto add = [&min_bytes](double bytes) { min_bytes = std::min(min_bytes.value_or(bytes), bytes); };
  if (evidence.properties().setting("device") != "cpu") {
    for (const Gpu& gpu : evidence.gpus) {
      const auto total = gpu.report.memory_total_bytes;
      const auto used = gpu.report.memory_used_bytes;
      if (total && used) add((*total - *used) / static_cast<double>(std::max<std::size_t>(gpu.report.ranks.size(), 1)));
    }
    return min_bytes;
  }
  for (const Rank& rank : evidence.job.ranks) {
    const Timeline& timeline = rank.processes.back().timeline;
    const auto capacity = host_capacity_of(timeline.properties);
    const auto& readings = timeline.readings(log::Gauge::host_memory);
    if (!capacity || readings.empty()) continue;
    add(*capacity - (1024 * std::ranges::max(readings, {}, &Reading::value).value) -
        memory_use_of(timeline).workers.value_or(0));
  }
  return min_bytes;
}

/// Every result of the forward pass, though not all would be kept, for the largest batch so far.
double activation_bytes_without_checkpoints(const Timeline& timeline) {
  double bytes = 0;
  for (const auto& [number, survey] : timeline.properties.surveys) bytes = std::max(bytes, survey.result_bytes);
  double tokens = 0;
  for (const Step& step : timeline.steps) tokens += step.counts.tokens.or_zero();
  const double mean_size = tokens / static_cast<double>(std::max<std::size_t>(timeline.training_batches, 1));
  return bytes * (mean_size > 0 ? std::max(timeline.habits.largest_batch_size / mean_size, 1.0) : 1);
}

std::optional<Finding> find_recompute(const Evidence& evidence) {
  const auto is_recomputed = [](const Charge& charge) { return charge.pass == log::Pass::recompute; };
  const double share = evidence.share_of(is_recomputed);
  if (share < threshold::finding_share) return std::nullopt;
  const double needed = activation_bytes_without_checkpoints(evidence.timeline());
  const auto free = free_bytes_of(evidence);
  if (!free || needed <= 0 || activation_margin * needed > *free) {
    evidence.notes.push_back("Activation checkpointing takes " + percent_text(share) + " of the run. " +
                             (free && needed > 0 ? "Without it, the activations might not fit."
                                                 : "The run doesn't show whether the job would fit without it."));
    return std::nullopt;
  }
  Finding finding = job_finding(log::Phase::backward, share);
  finding.headline =
      "Activation checkpointing saves memory that the job doesn't need" + share_text(finding, evidence.job);
  finding.evidence = "Running the forward again takes " + duration_text(share * evidence.measured.step_ms.mean / 1e3) +
                     " a step. Without that, the activations would take about " + bytes_text(needed) + ", and " +
                     bytes_text(*free) + " are free.";
  const bool has_flag = evidence.properties().versions.contains("transformers");
  finding.advice = has_flag ? "Pass gradient_checkpointing=False." : "Call those layers without checkpoint().";
  finding.change = {.setting = "gradient_checkpointing", .from = "true", .to = "false"};
  predict_whole_gain(finding);
  return finding;
}

}  // namespace

const Cause causes::recompute{.id = "recompute", .find = find_recompute};

}  // namespace stepwatch::analysis
