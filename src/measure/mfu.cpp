// Model FLOPs utilisation: the job's rate of FLOPs over the peak of its devices.
#include "measure/summary_parts.hpp"

#include <map>
#include <set>

#include "base/wording.hpp"
#include "measure/peak_flops.hpp"

namespace stepwatch::analysis {
namespace {

/// The peak that MFU is commonly quoted against.
constexpr std::size_t default_dtype = log::dtype_named("bf16").value_or(0);

void fill_gaps(log::Flops& flops, const log::Flops& from) {
  if (!flops.per_step) flops.per_step = from.per_step;
  if (!flops.dtype) flops.dtype = from.dtype;
  if (!flops.peak_per_s) flops.peak_per_s = from.peak_per_s;
}

log::Flops recorded_flops(const Rank& rank) { return rank.processes.back().timeline.properties.flops; }

/// The reader's word comes first, then the rank's own. Often only rank 0 counts, and then it speaks for all.
std::vector<log::Flops> flops_by_rank(const Job& job) {
  const auto first =
      std::ranges::find_if(job.ranks, [](const Rank& rank) { return recorded_flops(rank).per_step.has_value(); });
  std::vector<log::Flops> all;
  for (const Rank& rank : job.ranks) {
    const log::Flops own = recorded_flops(rank);
    fill_gaps(all.emplace_back(job.flops), own.per_step || first == job.ranks.end() ? own : recorded_flops(*first));
  }
  return all;
}

std::string why_no_peak(const GpuReport* gpu, std::size_t dtype) {
  const std::string remedy = " Give it with --peak-tflops or set_flops().";
  if (gpu == nullptr || gpu->name.empty()) return "The device's peak is unknown." + remedy;
  if (gpu->is_mig) return "A MIG instance has only a part of its GPU's peak." + remedy;
  if (is_vgpu(gpu->name)) return gpu->name + " is a vGPU, which may have only a part of its GPU's peak." + remedy;
  return "No " + std::string{log::dtype_names[dtype]} + " peak is known for " + gpu->name +
         ". Give another --dtype, or the peak with --peak-tflops.";
}

}  // namespace

void add_mfu(const Job& job, Summary& summary) {
  const std::vector<log::Flops> flops = flops_by_rank(job);
  if (flops.empty() || !flops.front().per_step) {
    summary.unknown["mfu"] = "The FLOPs of a step are unknown. Give them with --flops-per-step or set_flops().";
    return;
  }
  if (!summary.figures.measured) {
    summary.unknown["mfu"] = summary.unknown.at("step_ms");
    return;
  }
  std::map<std::string_view, const GpuReport*> gpus;
  for (const GpuReport& gpu : summary.gpus) gpus[gpu.uuid] = &gpu;

  Mfu mfu;
  std::set<const GpuReport*> counted;
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const auto& measured = summary.ranks[i].figures.measured;
    if (!measured) continue;
    const GpuReport* gpu = gpus[job.ranks[i].processes.back().timeline.properties.gpu_uuid];
    const std::size_t dtype = flops[i].dtype.value_or(default_dtype);
    std::optional<double> peak = flops[i].peak_per_s;
    if (!peak && gpu != nullptr && !gpu->is_mig) {
      peak = dense_peak(gpu->name, dtype);
      mfu.dtype = log::dtype_names[dtype];
    }
    if (!peak) {
      summary.unknown["mfu"] = why_no_peak(gpu, dtype);
      summary.notes.push_back("There is no MFU. " + summary.unknown["mfu"]);
      return;
    }
    mfu.flops_per_s += flops[i].per_step.value_or(0) * measured->throughput.steps_per_s;
    if (gpu == nullptr || counted.insert(gpu).second) mfu.peak_per_s += *peak;
  }
  summary.mfu = mfu;
  if (mfu.share() > 1) {
    summary.notes.push_back("An MFU of " + percent_text(mfu.share()) +
                            " is impossible. Check that the FLOPs are one rank's, not the whole job's, and that "
                            "the dtype or the peak is the right one.");
  }
}

}  // namespace stepwatch::analysis
