#include "job/layout.hpp"

#include <algorithm>

#include "job/job.hpp"

namespace stepwatch::analysis {
namespace {

using log::GroupRole;

/// Passing tensors on, or meeting in a part of the world for no known purpose, in most steps.
bool has_layout_of_its_own(const Timeline& timeline, std::size_t world_size) {
  return std::ranges::any_of(timeline.collectives.totals, [&](const auto& entry) {
    const auto& [key, totals] = entry;
    const log::ProcessGroup* const group = timeline.properties.group(key.group);
    if (group == nullptr || group->role != GroupRole::none) return false;
    double calls = 0;
    for (const CollectiveTotals& part : totals) calls += part.calls;
    const bool is_part = group->size() > 1 && group->size() < world_size;
    return (is_part || is_point_to_point(key.kind)) && 2 * calls > static_cast<double>(timeline.steps.size());
  });
}

bool is_later_stage(const ProcessProperties& process) {
  const log::ProcessGroup* const pipeline = process.group_for(GroupRole::pipeline);
  return pipeline != nullptr && pipeline->ranges.front().first != process.rank;
}

void scale_counts(Count Counts::* kind, std::optional<double> factor, Timeline& timeline) {
  for (Step& step : timeline.steps) step.counts.*kind = factor ? (step.counts.*kind).times(*factor) : Count{};
}

}  // namespace

std::optional<Layout> layout_of(const Job& job) {
  const auto rank = std::ranges::find(job.ranks, false, &Rank::is_retired);
  if (rank == job.ranks.end() || job.ranks_are_guessed) return std::nullopt;
  const Timeline& timeline = rank->processes.back().timeline;
  const ProcessProperties& process = timeline.properties;
  const auto world_size = static_cast<std::size_t>(process.world_size.value_or(std::ssize(job.ranks)));
  if (world_size > 1 && process.groups.empty()) return std::nullopt;
  Layout layout{.tensor = process.ranks_for(GroupRole::tensor),
                .pipeline = process.ranks_for(GroupRole::pipeline),
                .context = process.ranks_for(GroupRole::context),
                .sharding = process.sharding};
  if (world_size % layout.ranks_a_batch() != 0) return std::nullopt;
  if (layout.ranks_a_batch() == 1 && has_layout_of_its_own(timeline, world_size)) return std::nullopt;
  layout.data = world_size / layout.ranks_a_batch();
  return layout;
}

void drop_shared_counts(Job& job) {
  bool has_batch_samples = false;
  bool has_batch_tokens = false;
  for (const Rank& rank : job.ranks) {
    const Timeline& timeline = rank.processes.back().timeline;
    if (timeline.steps.empty()) continue;
    const Counts& counts = timeline.steps.front().counts;
    has_batch_samples =
        has_batch_samples || (counts.samples.is_known() && timeline.sample_source != SampleSource::input);
    has_batch_tokens = has_batch_tokens || (counts.tokens.is_known() && !timeline.tokens_are_of_inputs);
  }
  for (Rank& rank : job.ranks) {
    for (auto& [timeline, warmup, origin_ns] : rank.processes) {
      const bool is_later = is_later_stage(timeline.properties);
      if (timeline.sample_source == SampleSource::input && (has_batch_samples || is_later)) {
        scale_counts(&Counts::samples, std::nullopt, timeline);
      }
      if (!timeline.tokens_are_of_inputs) continue;
      // Under context parallelism, a model gets only a part of each sequence.
      const auto parts = static_cast<double>(timeline.properties.ranks_for(GroupRole::context));
      scale_counts(&Counts::tokens, has_batch_tokens || is_later ? std::nullopt : std::optional{parts}, timeline);
    }
  }
}

}  // namespace stepwatch::analysis
