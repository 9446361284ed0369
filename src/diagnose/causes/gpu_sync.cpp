// A line waits for the GPU, which then has nothing queued while the host goes on.
#include <algorithm>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"
#include "measure/gpu_waits.hpp"

namespace stepwatch::analysis {
namespace {

constexpr const char* keep_on_gpu_advice =
    "Keep the value on the GPU: sum it there and read it only now and then, or choose with torch.where.";

/// What the host waits in, and what would end that.
struct HostWait {
  double seconds = 0;  ///< A step.
  std::string call_text;
  const char* advice = keep_on_gpu_advice;
  std::optional<std::string> where;
};

const char* advice_for(log::GpuWait::Copy copy) {
  switch (copy) {
    case log::GpuWait::Copy::to_host: return keep_on_gpu_advice;
    case log::GpuWait::Copy::to_device:
      return "Copy from pinned memory (pin_memory=True) with non_blocking=True, or make the tensor on the GPU.";
    case log::GpuWait::Copy::none: break;
  }
  return "Take that wait out of the loop, or make it only now and then.";
}

/// An imported run knows the calls that block, and with stacks their lines too. A recorded run knows only the lines.
HostWait host_wait_of(const Evidence& evidence) {
  HostWait wait;
  const std::vector<Line>& lines = evidence.summary.lines;
  const auto blocked_s = [](const Line& line) { return line.blocked_ms.value_or(0) / 1e3; };
  if (const auto line = std::ranges::max_element(lines, {}, blocked_s); line != lines.end() && blocked_s(*line) > 0) {
    wait.seconds = blocked_s(*line);
    wait.call_text = line->operation.empty() ? "" : ", in " + line->operation;
    wait.where = line->where;
  }
  if (const auto calls = gpu_waits_of(evidence.job)) {
    if (!wait.where) {
      wait.seconds = calls->seconds;
      wait.call_text = ", " + calls->longest_text();
    }
    wait.advice = advice_for(calls->longest.copy);
  }
  return wait;
}

std::optional<Finding> find_gpu_sync(const Evidence& evidence) {
  if (evidence.gpus.empty() || !std::ranges::all_of(evidence.gpus, has_sure_utilization)) return std::nullopt;
  const HostWait wait = host_wait_of(evidence);
  // Without the wait, the host could be ahead by that much. That gains nothing while the GPU is busy anyway.
  const double blocked = wait.seconds > 0 ? 1e3 * wait.seconds / evidence.measured.step_ms.mean : 0;
  const double idle = gpu_idle_share(evidence);
  if (std::min(blocked, idle) < threshold::finding_share) return std::nullopt;
  Finding finding;
  set_cost(finding, std::min(blocked, idle));
  finding.where = wait.where;
  finding.headline = std::string{wait.where ? "A line" : "The host"} + " waits for the GPU, and so leaves it idle" +
                     share_text(finding, evidence.job);
  finding.evidence = (wait.where ? "The host waits there for " : "It waits for ") + duration_text(wait.seconds) +
                     " a step" + wait.call_text + ". Then nothing is queued, and the GPU is idle for " +
                     percent_text(idle) + " of the time.";
  finding.advice = wait.advice;
  return finding;
}

/// Work on the host that is too long to hide would idle the GPU without any wait.
bool is_gpu_sync_due_to(const Finding& symptom, const Finding& root, const Evidence& /*evidence*/) {
  const bool is_on_host = root.cause->is_about_input || root.cause == &causes::host_code;
  return (is_on_host && root.lost_share > symptom.lost_share + threshold::finding_share) ||
         slows_everything(root, symptom);
}

}  // namespace

const Cause causes::gpu_sync{.id = "gpu_sync", .find = find_gpu_sync, .is_symptom_of = is_gpu_sync_due_to};

}  // namespace stepwatch::analysis
