#include "timeline/phase_lines.hpp"

#include <set>

#include "timeline/step_groups.hpp"

namespace stepwatch::analysis {
namespace {

using log::Phase;

/// With fewer samples in `other`, a step goes by those of all such steps.
constexpr std::size_t min_own_samples = 3;

using SiteNumbers = std::set<std::uint32_t>;

/// A line that fetches a batch may do much else, so only the functions that it calls are `data`.
bool is_within(const PhaseLines& lines, const log::Site& site, const ProcessProperties& process) {
  const log::Site* callee = nullptr;
  for (const log::Site* at = &site; at != nullptr; callee = std::exchange(at, process.caller(*at))) {
    if (at->line < lines.first || at->line > lines.last || at->file != lines.file) continue;
    if (lines.phase != Phase::data) return true;
    if (callee != nullptr && (lines.callee.empty() || lines.callee == callee->function)) return true;
  }
  return false;
}

SiteNumbers sites_of(Phase phase, const ProcessProperties& process) {
  SiteNumbers found;
  for (const PhaseLines& lines : process.phase_lines) {
    for (const auto& [number, site] : process.sites) {
      if (lines.phase == phase && is_within(lines, site, process)) found.insert(number);
    }
  }
  return found;
}

/// The training thread's samples in `other`.
struct Weights {
  std::size_t step = 0;
  std::size_t count = 0;
  double all = 0;
  double claimed = 0;
  double running = 0;  ///< Of those.

  void add(const Weights& other) {
    all += other.all;
    claimed += other.claimed;
    running += other.running;
  }
  [[nodiscard]] double claimed_share() const { return all > 0 ? claimed / all : 0; }
};

/// For each step that has any, in order.
SpillVector<Weights> claim_samples(Phase phase, const SiteNumbers& sites, Timeline& timeline) {
  SpillVector<Weights> by_step;
  for (Sample& sample : timeline.samples) {
    if (sample.phase != Phase::other || sample.stack.origin != log::Origin::training) continue;
    if (by_step.empty() || by_step.back().step != sample.step) by_step.push_back({.step = sample.step});
    Weights& weights = by_step.back();
    ++weights.count;
    weights.all += sample.stack.weight_ms;
    if (!sites.contains(sample.stack.site)) continue;
    sample.phase = phase;
    weights.claimed += sample.stack.weight_ms;
    weights.running += sample.stack.is_running() ? sample.stack.weight_ms : 0;
  }
  return by_step;
}

/// So that the input's causes know whether the making of batches computes or sleeps.
void add_waits(std::span<const double> seconds_by_group, std::span<const Weights> by_step, Timeline& timeline) {
  std::vector<Weights> groups(seconds_by_group.size());
  for (const Weights& weights : by_step) groups[std::min(step_group_of(weights.step), groups.size() - 1)].add(weights);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].claimed <= 0) continue;
    const WatchedWait watched{
        .seconds = static_cast<float>(seconds_by_group[i]),
        .busy_s = static_cast<float>(seconds_by_group[i] * groups[i].running / groups[i].claimed)};
    timeline.input_waits.push_back(
        {.step = std::min(first_step_of_group(i + 1), timeline.steps.size()) - 1, .of_usual = watched});
  }
}

void relabel_traces(Phase phase, const SiteNumbers& sites, ProcessProperties& process) {
  for (auto& [number, trace] : process.traces) {
    for (log::TraceEntry& entry : trace.entries) {
      const bool may_be = entry.phase == Phase::other || (phase == Phase::generation && entry.phase == Phase::forward);
      if (may_be && sites.contains(entry.site)) entry.phase = phase;
    }
  }
}

using LineKey = std::pair<std::int64_t, std::string_view>;

/// The site's and its callers', innermost first.
std::vector<LineKey> lines_of_stack(std::uint32_t number, const ProcessProperties& process) {
  std::vector<LineKey> lines;
  for (const log::Site* at = process.site(number); at != nullptr; at = process.caller(*at)) {
    lines.emplace_back(at->line, at->file);
  }
  return lines;
}

/// A trace took a sampling loop for forwards. The loop's lines are the outermost that lead to no backward pass.
SiteNumbers sites_of_sampling(const Timeline& timeline) {
  const ProcessProperties& process = timeline.properties;
  std::set<LineKey> trained;
  for (const auto& [number, trace] : process.traces) {
    for (const log::TraceEntry& entry : trace.entries) {
      if (entry.phase != Phase::backward) continue;
      for (const LineKey& line : lines_of_stack(entry.site, process)) trained.insert(line);
    }
  }
  SiteNumbers sampled;
  for (const Sample& sample : timeline.samples) {
    if (sample.phase == Phase::generation) sampled.insert(sample.stack.site);
  }
  std::set<LineKey> sampling;
  for (const std::uint32_t number : sampled) {
    std::vector<LineKey> lines = lines_of_stack(number, process);
    std::erase_if(lines, [&trained](const LineKey& line) { return trained.contains(line); });
    if (!lines.empty()) sampling.insert(lines.back());
  }
  SiteNumbers found;
  for (const auto& [number, site] : process.sites) {
    const auto is_sampling = [&sampling](const LineKey& line) { return sampling.contains(line); };
    if (std::ranges::any_of(lines_of_stack(number, process), is_sampling)) found.insert(number);
  }
  return found;
}

void claim(Phase phase, Timeline& timeline) {
  const SiteNumbers sites = sites_of(phase, timeline.properties);
  if (sites.empty()) return;
  const SpillVector<Weights> by_step = claim_samples(phase, sites, timeline);
  Weights short_steps;
  for (const Weights& weights : by_step) {
    if (weights.count < min_own_samples) short_steps.add(weights);
  }
  std::vector<double> seconds_by_group(step_group_of(timeline.steps.size() - 1) + 1);
  const Weights* next = by_step.begin();
  for (std::size_t i = 0; i < timeline.steps.size(); ++i) {
    const Weights* const own = next != by_step.end() && next->step == i ? next++ : nullptr;
    const Weights& weights = own != nullptr && own->count >= min_own_samples ? *own : short_steps;
    float& other_s = timeline.steps[i].phase_s[index_of(Phase::other)];
    const float on_device_s = i < timeline.other_on_device_s.size() ? timeline.other_on_device_s[i] : 0;
    const float seconds = static_cast<float>(weights.claimed_share()) * std::max(other_s - on_device_s, 0.0F);
    other_s -= seconds;
    timeline.steps[i].phase_s[index_of(phase)] += seconds;
    seconds_by_group[step_group_of(i)] += seconds;
  }
  if (phase == Phase::data) add_waits(seconds_by_group, by_step, timeline);
  relabel_traces(phase, sites, timeline.properties);
}

}  // namespace

void claim_phase_lines(Timeline& timeline) {
  if (timeline.steps.empty()) return;
  if (timeline.training_batches == 0) claim(Phase::data, timeline);
  if (timeline.has_presumed_steps) claim(Phase::optimizer, timeline);
  if (!timeline.rollouts.tokens.empty())
    relabel_traces(Phase::generation, sites_of_sampling(timeline), timeline.properties);
}

}  // namespace stepwatch::analysis
