// The number format doesn't suit the hardware.
#include <algorithm>
#include <span>
#include <vector>

#include "base/statistics.hpp"
#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"
#include "measure/lines/excesses.hpp"

namespace stepwatch::analysis {
namespace {

/// float32 moves half the bytes, and a processor does twice as many of its operations at once.
constexpr double float32_time_ratio = 0.5;
/// By NVIDIA's data sheets, tensor cores do up to this many times the float32 operations.
constexpr double tf32_peak_ratio = 8;
/// Fewer denormals than this could not slow a phase by much, even at a hundred cycles each.
constexpr double min_denormal_share = 0.01;
/// A busy machine or a warm chip slows a phase by less than this.
constexpr double denormal_slowdown_ratio = 1.3;

double product_share(const Evidence& evidence) {
  const bool is_traced = std::ranges::any_of(evidence.charges.all, &Charge::is_traced);
  const auto is_of_product = [](const Charge& charge) { return is_compute(charge.phase) && is_product(*charge.site); };
  return is_traced ? evidence.share_of(is_of_product) : evidence.model_share();
}

std::optional<Finding> find_float64(const Evidence& evidence) {
  const double share = evidence.model_share() + evidence.measured.phase(log::Phase::optimizer).share;
  if (evidence.properties().setting("dtype") != "float64" || share < 2 * threshold::necessary_work_share)
    return std::nullopt;
  Finding finding;
  set_cost(finding, share * (1 - float32_time_ratio));
  finding.headline = "The model computes in float64" + share_text(finding, evidence.job);
  finding.evidence = "Its parameters are float64. Forward, backward and the update take " + percent_text(share) +
                     " of the time, and in float32 they would move half the bytes.";
  finding.advice = "Unless it needs that precision, keep the model in float32, and convert the data with .float().";
  finding.change = {.setting = "dtype", .from = "float64", .to = "float32"};
  predict_whole_gain(finding);
  return finding;
}

std::optional<Finding> find_emulated_format(const Evidence& evidence) {
  const ProcessProperties& job = evidence.properties();
  const bool is_autocast = job.setting("autocast").ends_with("float16");
  const char* const setting = is_autocast ? "autocast" : "dtype";
  const std::string format{job.setting(setting)};
  if (!format.ends_with("float16") || job.setting("native_dtypes").empty() || job.is_native(format))
    return std::nullopt;
  const double share = product_share(evidence);
  if (share < threshold::necessary_work_share) return std::nullopt;
  Finding finding;
  set_cost(finding, share);
  const std::string hardware = job.setting("device") == "cuda" ? "GPU" : "CPU";
  finding.headline = "The model computes in " + format + ", which this " + hardware + " only emulates" +
                     share_text(finding, evidence.job);
  finding.evidence = "It has no instructions for " + format + ", and matrix products and convolutions take " +
                     percent_text(share) + " of the time.";
  const std::string better = hardware == "GPU" ? "float16" : "float32";
  finding.advice = "Compute in " + better + (is_autocast && better == "float32" ? ": turn autocast off." : ".");
  if (is_autocast && format == "bfloat16" && job.versions.contains("transformers"))
    finding.advice += " Give a Trainer bf16=False.";
  finding.change = {.setting = setting, .from = format, .to = is_autocast && better == "float32" ? "false" : better};
  return finding;
}

std::optional<Finding> find_unused_tensor_cores(const Evidence& evidence) {
  const ProcessProperties& job = evidence.properties();
  if (job.setting("dtype") != "float32" || job.setting("autocast") != "false" || job.setting("tf32") != "false" ||
      !job.is_native("tf32")) {
    return std::nullopt;
  }
  // Convolutions use TF32 by default, and time on the host stays as it is.
  double gpu_s = 0;
  for (const Charge& charge : evidence.charges.all) {
    gpu_s += is_product(*charge.site) && !charge.site->callee.starts_with("conv") ? charge.gpu_s : 0;
  }
  const double share = evidence.charges.share(gpu_s);
  if (share < threshold::necessary_work_share) return std::nullopt;
  Finding finding;
  set_cost(finding, share * (1 - (1 / tf32_peak_ratio)));
  finding.headline = "Matrix products don't use the GPU's tensor cores" + share_text(finding, evidence.job);
  finding.evidence = "They are in float32, with TF32 and autocast off, and keep the GPU busy for " +
                     percent_text(share) + " of the time.";
  finding.advice = "Call torch.set_float32_matmul_precision(\"high\"), which rounds their inputs to 10 bits.";
  finding.change = {.setting = "tf32", .from = "false", .to = "true"};
  return finding;
}

double median_s(std::span<const Step> steps, log::Phase phase) {
  SpillVector<double> seconds;
  for (const Step& step : steps) seconds.push_back(step.phase_s[index_of(phase)]);
  return percentile(seconds, 50);
}

/// Only some processors are slow with them, so it takes a phase that has slowed down since the start.
std::optional<Finding> find_denormals(const Evidence& evidence) {
  using enum log::Phase;
  const Process& process = evidence.job.ranks.front().processes.back();
  const Denormals denormals = process.timeline.properties.denormals;
  const auto steps = std::span{process.timeline.steps}.subspan(process.warmup);
  const std::size_t tenth = steps.size() / 10;
  if (denormals.share < min_denormal_share || tenth == 0) return std::nullopt;
  const log::Phase phase = denormals.is_in_optimizer ? optimizer : backward;
  const double early_s = median_s(steps.first(tenth), phase);
  const double late_s = median_s(steps.last(tenth), phase);
  double lost_ms = 0;
  for (const log::Phase slowed :
       denormals.is_in_optimizer ? std::vector{optimizer} : std::vector{forward, backward, optimizer}) {
    lost_ms += evidence.measured.phase(slowed).mean_ms - (1e3 * median_s(steps.first(tenth), slowed));
  }
  const double share = lost_ms / evidence.measured.step_ms.mean;
  if (late_s < denormal_slowdown_ratio * early_s || share < threshold::finding_share) return std::nullopt;
  Finding finding = job_finding(phase, share);
  finding.headline =
      "Numbers have decayed into denormals, with which this CPU is slow" + share_text(finding, evidence.job);
  finding.evidence = percent_text(denormals.share) + " of " +
                     (denormals.is_in_optimizer ? "the optimizer's state" : "the parameters") +
                     " became denormal, and " + std::string{name_of(phase)} + " went from " + duration_text(early_s) +
                     " to " + duration_text(late_s) + " a step.";
  finding.advice = "Call torch.set_flush_denormal(True) as the job starts.";
  finding.change = {.setting = "flush_denormal", .from = "false", .to = "true"};
  predict_whole_gain(finding);
  return finding;
}

std::optional<Finding> find_precision(const Evidence& evidence) {
  for (const auto find : {find_emulated_format, find_float64, find_denormals, find_unused_tensor_cores}) {
    if (auto finding = find(evidence)) return finding;
  }
  return std::nullopt;
}

/// Only denormals have a phase. In float64 the update moves twice the bytes too.
bool is_due_to_precision(const Finding& symptom, const Finding& root, const Evidence& /*evidence*/) {
  if (symptom.cause == &causes::drift) return root.phase && is_large_enough(root, symptom);
  return symptom.cause == &causes::optimizer && (root.phase || (root.change && root.change->from == "float64"));
}

}  // namespace

const Cause causes::precision{.id = "precision", .find = find_precision, .explains = is_due_to_precision};

}  // namespace stepwatch::analysis
