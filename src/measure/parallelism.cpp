#include "measure/parallelism.hpp"

#include <algorithm>
#include <tuple>

#include "base/wording.hpp"
#include "measure/summary.hpp"
#include "timeline/step_groups.hpp"

namespace stepwatch::analysis {
namespace {

using CollectiveTimes = std::map<std::tuple<log::CollectiveKind, std::string_view, std::size_t>, CollectiveTime>;

/// Of the groups of steps that follow the warm-up, or else of the last. The first step also sets groups up.
void add_collectives(const Process& process, CollectiveTimes& sums) {
  const Timeline& timeline = process.timeline;
  std::size_t first = step_group_of(timeline.steps.size() - 1);
  while (first > 0 && first_step_of_group(first - 1) >= std::max<std::size_t>(process.warmup, 1)) --first;
  const auto steps = static_cast<double>(timeline.steps.size() - first_step_of_group(first));
  for (const auto& [key, totals] : timeline.collectives.totals) {
    const log::ProcessGroup* const group = timeline.properties.group(key.group);
    const std::string_view name = group == nullptr ? "" : group->name();
    const std::size_t ranks = group == nullptr ? 0 : group->size();
    for (std::size_t i = first; i < totals.size(); ++i) {
      CollectiveTime& sum = sums[{key.kind, name, ranks}];
      if (group != nullptr) sum.backend = group->backend;
      sum.calls += totals[i].calls / steps;
      sum.bytes += totals[i].bytes / steps;
      sum.wait_ms += 1e3 * totals[i].wait_s / steps;
    }
  }
}

std::vector<CollectiveTime> collectives_of(const Job& job, const PhaseTime& communication) {
  CollectiveTimes sums;
  double ranks = 0;
  for (const Rank& rank : job.ranks) {
    if (rank.processes.back().timeline.steps.empty()) continue;
    add_collectives(rank.processes.back(), sums);
    ++ranks;
  }
  double all_ms = 0;
  for (const auto& [key, sum] : sums) all_ms += sum.wait_ms;
  std::vector<CollectiveTime> collectives;
  for (auto& [key, sum] : sums) {
    if (sum.calls + sum.wait_ms <= 0) continue;
    std::tie(sum.kind, sum.group, sum.ranks) = key;
    const double part = all_ms > 0 ? sum.wait_ms / all_ms : 0;
    sum.calls /= ranks;
    sum.bytes /= ranks;
    sum.wait_ms = part * communication.mean_ms;
    sum.share = part * communication.share;
    collectives.push_back(std::move(sum));
  }
  if (collectives.size() == 1 && collectives.front().kind == log::CollectiveKind::unknown) return {};
  std::ranges::stable_sort(collectives, std::greater{}, &CollectiveTime::wait_ms);
  return collectives;
}

std::string why_no_layout(const Job& job) {
  const bool has_groups = std::ranges::any_of(
      job.ranks, [](const Rank& rank) { return !rank.processes.back().timeline.properties.groups.empty(); });
  return has_groups ? "The ranks work together in groups whose purpose is unknown. If they share batches, give "
                      "--data-parallel."
                    : "The run doesn't hold the ranks' process groups.";
}

}  // namespace

Parallelism parallelism_of(const Job& job, const Lockstep& lockstep, const std::optional<Replay>& replay,
                           const PhaseTime& communication, std::map<std::string, std::string>& unknown) {
  Parallelism found{
      .layout = job.layout, .collectives = collectives_of(job, communication), .pipeline = {}, .balanced_speedup = {}};
  if (!job.layout) unknown["parallelism"] = why_no_layout(job);
  if (job.layout && job.layout->sharding.empty()) unknown["parallelism.sharding"] = "No sharding was seen.";
  if (found.collectives.empty()) unknown["collectives"] = "No collective of torch.distributed was recorded in a step.";

  const bool has_pipeline = job.layout && job.layout->pipeline > 1;
  std::optional<double> saved;
  if (replay) {
    found.pipeline = {
        .stages = replay->stages(), .micro_batches = replay->micro_batches(), .bubble_share = replay->bubble_share()};
    saved = replay->saved_by_balance();
  } else if (has_pipeline) {
    unknown["pipeline"] = unknown["balanced_speedup"] =
        "No step has the passes of all the stages of a pipeline, or they don't fit together.";
  } else {
    unknown["pipeline"] = "No pipeline was seen.";
    if (job.ranks.size() > 1 && !job.ranks_are_guessed && lockstep.seconds > 0)
      saved = lockstep.shared_work_s / lockstep.seconds;
    if (!saved) unknown["balanced_speedup"] = "No ranks took steps together.";
  }
  constexpr double max_saved_share = 0.999;
  if (saved) found.balanced_speedup = 1 / (1 - std::clamp(*saved, 0.0, max_saved_share));
  return found;
}

std::string collective_text(log::CollectiveKind kind, std::string_view group) {
  const std::string name{kind == log::CollectiveKind::unknown ? "other waits" : name_of(kind)};
  return group.empty() ? name : name + " on the " + std::string{group} + " group";
}

std::optional<std::string> last_collective_text(const Timeline& timeline) {
  const std::optional<log::Collective>& last = timeline.collectives.last;
  if (!last) return std::nullopt;
  std::string text{name_of(last->kind)};
  if (last->bytes > 0) text += " of " + bytes_text(static_cast<double>(last->bytes));
  const log::ProcessGroup* const group = timeline.properties.group(last->group);
  if (group == nullptr) return text;
  std::vector<std::int64_t> ranks = group->ranks();
  std::ranges::sort(ranks);
  return text + " on the " + std::string{group->name()} + " group of " + ranks_text(ranks);
}

}  // namespace stepwatch::analysis
