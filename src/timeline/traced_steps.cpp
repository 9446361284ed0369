#include "timeline/traced_steps.hpp"

#include <numeric>

namespace stepwatch::analysis {
namespace {

/// A trace measures its own work, but not the caches that it empties, nor the interpreter's lost shortcuts. Its
/// allocations also move the step's tensors, some onto pages that have yet to be touched.
constexpr double unmeasured_ratio = 3;
constexpr double unmeasured_s = 0.5e-3;
constexpr double unmeasured_share = 0.1;

bool is_slowed_by_tracing(log::Phase phase) { return !is_downtime(phase) && phase != log::Phase::gc; }

/// What goes beyond the step before, as far as the tracing can explain it. A real stall stays.
StepPhases without_tracing(StepPhases phase_s, const StepPhases& usual_s, double added_s) {
  StepPhases excess_s{};
  for (const log::Phase phase : log::phases) {
    const std::size_t i = index_of(phase);
    if (is_slowed_by_tracing(phase)) excess_s[i] = std::max(phase_s[i] - usual_s[i], 0.0F);
  }
  const double all_s = std::reduce(excess_s.begin(), excess_s.end(), 0.0);
  const double max_s = (unmeasured_ratio * added_s) + unmeasured_s +
                       (unmeasured_share * std::reduce(usual_s.begin(), usual_s.end(), 0.0));
  const double explained = all_s > 0 ? std::min(max_s / all_s, 1.0) : 0;
  for (std::size_t i = 0; i < phase_s.size(); ++i) phase_s[i] -= static_cast<float>(explained * excess_s[i]);
  return phase_s;
}

}  // namespace

void add_traced_steps(std::span<const log::Event> events, Timeline& timeline) {
  for (const log::Event& event : events) {
    auto* const found = std::ranges::upper_bound(timeline.steps, event.time_ns, {}, &Step::end_ns);
    if (found == timeline.steps.end() || event.time_ns < timeline.first_step_begin_ns) continue;
    const auto step = static_cast<std::size_t>(found - timeline.steps.begin());
    const auto trace = timeline.properties.traces.find(event.value);
    const double added_s = trace == timeline.properties.traces.end() ? 0 : to_seconds(trace->second.added_ns);
    const bool has_usual = step > 0 && !timeline.properties.is_imported;
    found->is_traced = true;
    timeline.traced_steps[step] = {
        .trace = event.value,
        .phase_s = has_usual ? without_tracing(found->phase_s, std::prev(found)->phase_s, added_s) : found->phase_s};
  }
}

}  // namespace stepwatch::analysis
