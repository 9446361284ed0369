#include "measure/replay.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace stepwatch::analysis {
namespace {

using log::MicroBatch;
using Pass = MicroBatch::Pass;

double recorded_length(std::size_t /*rank*/, const PipelinePass& pass) { return pass.seconds; }

std::uint64_t kind_of(std::size_t /*rank*/, const PipelinePass& pass) {
  return static_cast<std::uint64_t>(pass.of.pass);
}
std::uint64_t rank_stage_and_kind(std::size_t rank, const PipelinePass& pass) {
  return (rank << 32U) | pass.of.value();
}

double ratio_or_one(double wanted, double actual) { return actual > 0 ? wanted / actual : 1; }

/// Null if none were kept, or the step did more than train.
const std::vector<PipelinePass>* passes_in(const Timeline& timeline, std::size_t step) {
  const auto found = std::ranges::lower_bound(timeline.pipeline_passes, step, {}, &StepPasses::step);
  const auto is_there = [&](log::Phase phase) { return timeline.steps[step].phase_s[index_of(phase)] > 0; };
  const bool is_plain =
      !timeline.was_traced(step) && std::ranges::none_of(log::phases_where<log::is_downtime>, is_there);
  return found != timeline.pipeline_passes.end() && found->step == step && is_plain ? &found->passes : nullptr;
}

/// Those of which every rank was recorded.
std::vector<std::vector<Member>> pipelines_of(const AttemptSteps& attempt) {
  std::map<std::vector<log::RankRange>, std::vector<Member>> by_ranks;
  for (const Member& member : attempt.members) {
    const log::ProcessGroup* const group = member.process->timeline.properties.group_for(log::GroupRole::pipeline);
    if (group != nullptr) by_ranks[group->ranges].push_back(member);
  }
  std::vector<std::vector<Member>> pipelines;
  for (auto& [ranks, members] : by_ranks) {
    const std::size_t size = members.front().process->timeline.properties.ranks_for(log::GroupRole::pipeline);
    if (members.size() == size) pipelines.push_back(std::move(members));
  }
  return pipelines;
}

}  // namespace

/// Nothing if the passes don't fit together.
std::optional<double> Replay::seconds_of(const Pipeline& pipeline, const Length& length) {
  std::uint16_t last_stage = 0;
  for (const RankPasses& rank : pipeline) {
    for (const PipelinePass& pass : rank.passes) last_stage = std::max(last_stage, pass.of.stage);
  }
  std::map<std::uint64_t, std::vector<double>> ends_s;  // Of each micro-batch, by the stage and the kind of pass.
  const auto ready_s = [&](MicroBatch pass) -> std::optional<double> {
    const bool is_forward = pass.pass == Pass::forward;
    if (pass.pass == Pass::weights || pass.stage == (is_forward ? 0 : last_stage)) return 0;
    const std::size_t number = ends_s[pass.value()].size();
    pass.stage = static_cast<std::uint16_t>(pass.stage + (is_forward ? -1 : 1));
    const std::vector<double>& awaited_s = ends_s[pass.value()];
    return number < awaited_s.size() ? std::optional{awaited_s[number]} : std::nullopt;
  };
  Pipeline left = pipeline;
  std::vector<double> now_s(left.size());
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    for (std::size_t i = 0; i < left.size(); ++i) {
      for (auto& [rank, passes] = left[i]; !passes.empty(); passes = passes.subspan(1)) {
        const auto begin_s = ready_s(passes.front().of);
        if (!begin_s) break;
        now_s[i] = std::max(now_s[i], *begin_s) + length(rank, passes.front());
        ends_s[passes.front().of.value()].push_back(now_s[i]);
        has_moved = true;
      }
    }
  }
  const bool is_done = std::ranges::all_of(left, [](const RankPasses& rank) { return rank.passes.empty(); });
  const std::size_t forwards = ends_s[MicroBatch{}.value()].size();
  const bool is_whole = forwards == ends_s[MicroBatch{.stage = last_stage}.value()].size() &&
                        forwards == ends_s[MicroBatch{.pass = Pass::backward, .stage = last_stage}.value()].size();
  return is_done && is_whole ? std::optional{std::ranges::max(now_s)} : std::nullopt;
}

void Replay::add_step(std::vector<Pipeline> pipelines, double seconds) {
  double longest_s = 0;
  const Pipeline* slowest = nullptr;
  for (const Pipeline& pipeline : pipelines) {
    const auto replayed_s = seconds_of(pipeline, recorded_length);
    if (!replayed_s) return;
    if (*replayed_s > longest_s) std::tie(longest_s, slowest) = std::pair{*replayed_s, &pipeline};
  }
  if (slowest == nullptr) return;
  double busiest_s = 0;
  micro_batches_ = 0;
  for (const auto& [rank, passes] : *slowest) {
    double busy_s = 0;
    for (const PipelinePass& pass : passes) {
      busy_s += pass.seconds;
      micro_batches_ += pass.of.value() == MicroBatch{}.value() ? 1U : 0U;
      stages_ = std::max<std::size_t>(stages_, pass.of.stage + 1U);
    }
    busiest_s = std::max(busiest_s, busy_s);
  }
  steps_s_ += std::max(seconds, longest_s);
  replayed_s_ += longest_s;
  bubble_s_ += longest_s - busiest_s;
  steps_.push_back(std::move(pipelines));
}

std::optional<Replay> Replay::of(const Job& job, const Lockstep& lockstep) {
  if (!job.layout || job.layout->pipeline == 1 || lockstep.attempts.empty()) return std::nullopt;
  const AttemptSteps& attempt = lockstep.attempts.back();
  const std::vector<std::vector<Member>> all_members = pipelines_of(attempt);
  Replay replay;
  for (std::size_t step = 0; step < attempt.size(); ++step) {
    std::vector<Pipeline> pipelines;
    double seconds = 0;
    double ranks = 0;
    const auto add_passes = [&](const Member& member) {
      const Timeline& timeline = member.process->timeline;
      const std::size_t index = attempt.index(member, step);
      const std::vector<PipelinePass>* const passes = passes_in(timeline, index);
      if (passes != nullptr) pipelines.back().push_back({.rank = member.rank_index, .passes = *passes});
      seconds += to_seconds(timeline.duration_ns(index));
      ++ranks;
      return passes != nullptr;
    };
    const bool has_all = std::ranges::all_of(all_members, [&](const std::vector<Member>& members) {
      pipelines.emplace_back();
      return std::ranges::all_of(members, add_passes);
    });
    if (has_all && ranks > 0) replay.add_step(std::move(pipelines), seconds / ranks);
  }
  return replay.steps_.empty() ? std::nullopt : std::optional{std::move(replay)};
}

std::map<std::uint64_t, double> Replay::mean_seconds(const Grouping& grouping) const {
  std::map<std::uint64_t, double> seconds;
  std::map<std::uint64_t, double> counts;
  for (const std::vector<Pipeline>& step : steps_) {
    for (const auto& [rank, passes] : step | std::views::join) {
      for (const PipelinePass& pass : passes) {
        const auto group = grouping(rank, pass);
        if (!group) continue;
        seconds[*group] += pass.seconds;
        ++counts[*group];
      }
    }
  }
  for (auto& [group, sum] : seconds) sum /= counts[group];
  return seconds;
}

double Replay::saved_with(const Length& length) const {
  double saved_s = replayed_s_;
  for (const std::vector<Pipeline>& step : steps_) {
    double longest_s = 0;
    for (const Pipeline& pipeline : step) longest_s = std::max(longest_s, seconds_of(pipeline, length).value_or(0));
    saved_s -= longest_s;
  }
  return std::max(saved_s / steps_s_, 0.0);
}

double Replay::saved_by_balance() const {
  const auto means = mean_seconds(kind_of);
  return saved_with([&](std::size_t rank, const PipelinePass& pass) { return means.at(kind_of(rank, pass)); });
}

double Replay::saved_by_spreading() const {
  const auto means = mean_seconds(kind_of);
  const auto own = mean_seconds(rank_stage_and_kind);
  return saved_with([&](std::size_t rank, const PipelinePass& pass) {
    return pass.seconds * ratio_or_one(means.at(kind_of(rank, pass)), own.at(rank_stage_and_kind(rank, pass)));
  });
}

std::optional<double> Replay::saved_by_catching_up(std::span<const std::size_t> ranks) const {
  const auto peers = mean_seconds([&](std::size_t rank, const PipelinePass& pass) {
    return std::ranges::binary_search(ranks, rank) ? std::nullopt : std::optional{pass.of.value()};
  });
  const auto own = mean_seconds(rank_stage_and_kind);
  bool has_peers = true;
  const double saved = saved_with([&](std::size_t rank, const PipelinePass& pass) -> double {
    const auto usual = peers.find(pass.of.value());
    has_peers = has_peers && usual != peers.end();
    if (!has_peers || !std::ranges::binary_search(ranks, rank)) return pass.seconds;
    return pass.seconds * ratio_or_one(usual->second, own.at(rank_stage_and_kind(rank, pass)));
  });
  return has_peers ? std::optional{saved} : std::nullopt;
}

}  // namespace stepwatch::analysis
