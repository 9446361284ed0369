// The GPU idles during forward, backward and update, because the host can't launch work as fast as it is done.
#include <algorithm>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// Below this utilisation a job merely has a context on the GPU. Even the smallest kernels, back to back, pass it.
constexpr double used_gpu_utilization = 0.01;
/// Unexplained idling of a GPU is remarkable from this share on. Eager PyTorch always leaves some gaps.
constexpr double starved_share = 0.25;

/// Outside the model, as when NCCL's kernels wait for other ranks. Utilisation counts that as busy already.
double busy_outside_model_s(const Rank& rank) {
  double seconds = 0;
  for (const auto& [timeline, warmup, origin_ns] : rank.processes) {
    for (const auto* busy_s : {&timeline.communication_on_device_s, &timeline.other_on_device_s}) {
      for (std::size_t step = warmup; step < std::min(busy_s->size(), timeline.steps.size()); ++step) {
        seconds += (*busy_s)[step];
      }
    }
  }
  return seconds;
}

/// The most that any rank leaves its GPU idle outside the model. Ranks wait for each other, so it may idle every GPU.
double idle_share_outside_model(const Evidence& evidence) {
  double max_idle = 0;
  for (std::size_t i = 0; i < evidence.job.ranks.size(); ++i) {
    const auto& measured = evidence.summary.ranks[i].figures.measured;
    if (!measured || measured->seconds <= 0) continue;
    double model = 0;
    for (const log::Phase phase : log::phases_where<log::is_compute>) model += measured->phase(phase).share;
    max_idle = std::max(max_idle, 1 - model - (busy_outside_model_s(evidence.job.ranks[i]) / measured->seconds));
  }
  return max_idle;
}

bool can_judge_idling(const Gpu& gpu) {
  const bool holds_no_tensor = gpu.report.peak_allocated_bytes == 0.0;
  return gpu.report.utilization.value_or(0) >= used_gpu_utilization && !holds_no_tensor && has_sure_utilization(gpu);
}

std::optional<Finding> find_gpu_starved(const Evidence& evidence) {
  const double explained = idle_share_outside_model(evidence);
  std::vector<std::int64_t> ranks;
  double starved = 0;
  double busy_sum = 0;
  double busiest = 0;
  for (const Gpu& gpu : evidence.gpus) {
    if (!can_judge_idling(gpu)) continue;
    const double busy = gpu.report.utilization.value_or(0);
    busiest = std::max(busiest, busy);
    if (1 - busy - explained < starved_share) continue;
    ++starved;
    busy_sum += busy;
    ranks.insert(ranks.end(), gpu.report.ranks.begin(), gpu.report.ranks.end());
  }
  if (ranks.empty()) return std::nullopt;

  const double busy = busy_sum / starved;
  Finding finding = finding_on_ranks(std::move(ranks), evidence.job);
  // The job is no faster than its busiest GPU allows.
  if (1 - busiest - explained >= threshold::finding_share) set_cost(finding, 1 - busiest - explained);
  finding.lost_share = 1 - busy - explained;
  finding.headline =
      "The GPU" + of_ranks_text(finding) + " waits for the host to launch work" + share_text(finding, evidence.job);
  finding.evidence = "It runs kernels for " + percent_text(busy) + " of each " +
                     duration_text(evidence.measured.step_ms.mean / 1e3) +
                     " step. Data and all else outside forward, backward and the optimizer explain at most " +
                     percent_text(explained) + ".";
  if (evidence.properties().is_imported) finding.evidence += " The profiler slows the host, and so may add to this.";
  finding.advice =
      "Launch fewer, larger kernels: raise the batch size, use torch.compile(mode=\"reduce-overhead\") or CUDA "
      "graphs, and a fused optimizer. Take .item(), .cpu() and work on the CPU out of the model.";
  return finding;
}

bool is_gpu_starved_due_to(const Finding& symptom, const Finding& root, const Evidence& /*evidence*/) {
  const bool idles_the_gpu =
      root.cause == &causes::gpu_sync || root.cause == &causes::model_code || root.cause->slows_every_phase;
  return root.cause == &causes::cpu_contention || (idles_the_gpu && is_large_enough(root, symptom));
}

}  // namespace

const Cause causes::gpu_starved{.id = "gpu_starved", .find = find_gpu_starved, .is_symptom_of = is_gpu_starved_due_to};

}  // namespace stepwatch::analysis
