#include "measure/lockstep.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "base/parallel.hpp"
#include "base/statistics.hpp"

namespace stepwatch::analysis {
namespace {

using log::Phase;

/// A rank with less than this share of the median rank's steps died early, or has a loop of its own.
constexpr double in_step_ratio = 0.5;
/// If no rank spends this much of its steps in `communication`, that is launches and a loss's reduction, and says
/// nothing of the wait for gradients.
constexpr double timed_wait_share = 0.02;

constexpr float endless_s = std::numeric_limits<float>::infinity();

/// A rank that didn't keep step with the rest would cut the comparison short.
void keep_members_in_step(AttemptSteps& attempt) {
  const auto matched_steps = [&attempt](const Member& member) {
    double steps = 0;
    for (const StepMatch& match : attempt.alignment.matches(member)) steps += static_cast<double>(match.count);
    return steps;
  };
  std::vector<double> counts(attempt.members.size());
  std::ranges::transform(attempt.members, counts.begin(), matched_steps);
  const double usual = percentile(counts, 50);
  std::erase_if(attempt.members, [&](const Member& member) { return matched_steps(member) < in_step_ratio * usual; });
}

void keep_common_steps(AttemptSteps& attempt) {
  std::map<std::size_t, std::int64_t> joining;  // How many more members have that place than the one before.
  for (const Member& member : attempt.members) {
    for (const StepMatch& match : attempt.alignment.matches(member)) {
      const std::size_t warmup = std::clamp(member.process->warmup, match.index, match.end_index()) - match.index;
      ++joining[match.place + warmup];
      --joining[match.end_place()];
    }
  }
  std::optional<std::size_t> first;
  std::size_t count = 0;
  std::int64_t present = 0;
  for (std::size_t from = 0; const auto& [until, change] : joining) {
    if (present == std::ssize(attempt.members)) {
      first = first.value_or(from);
      count += until - from;
      for (; from < until && !attempt.alignment.is_by_position(); ++from) attempt.places.push_back(from);
    }
    present += change;
    from = until;
  }
  if (!first) return;
  attempt.first = *first;
  for (const Member& member : attempt.members) {
    attempt.first = std::min(attempt.first, attempt.alignment.index(member, *first).value_or(0));
  }
  attempt.end = attempt.first + count;
}

double seconds_in_steps(const AttemptSteps& attempt, const Member& member) {
  const Timeline& timeline = member.process->timeline;
  if (attempt.places.empty()) return to_seconds(timeline.duration_ns(attempt.first, attempt.end));
  std::int64_t sum_ns = 0;
  for (std::size_t i = 0; i < attempt.size(); ++i) sum_ns += timeline.duration_ns(attempt.index(member, i));
  return to_seconds(sum_ns);
}

void find_untimed_waits(AttemptSteps& attempt) {
  const auto communicates = [&attempt](const Member& member) {
    double waited_s = 0;
    for (std::size_t i = 0; i < attempt.size(); ++i)
      waited_s += attempt.phases(member, i)[index_of(Phase::communication)];
    return waited_s > timed_wait_share * seconds_in_steps(attempt, member);
  };
  if (attempt.members.size() < 2 || std::ranges::any_of(attempt.members, communicates)) return;
  SpillVector<float> shortest(attempt.size(), endless_s);
  for (const Member& member : attempt.members) {
    for (std::size_t i = 0; i < attempt.size(); ++i) {
      shortest[i] = std::min(shortest[i], attempt.phases(member, i)[index_of(Phase::backward)]);
    }
  }
  attempt.shortest_backward_s = std::move(shortest);
}

/// In seconds.
struct BlockSums {
  PhaseSeconds cost{};
  double common_wait = 0;
  double shared_work = 0;
};

BlockSums compare_block(std::size_t begin, std::size_t end, AttemptSteps& attempt) {
  std::vector<StepPhases> longest_without(end - begin);
  double all_work_s = 0;
  for (std::uint32_t m = 0; m < attempt.members.size(); ++m) {
    for (std::size_t i = begin; i < end; ++i) {
      const StepPhases phase_s = attempt.phases(attempt.members[m], i);
      const float work_s = work_of(phase_s);
      all_work_s += work_s;
      if (work_s > attempt.longest_work_s[i]) {
        attempt.longest_work_s[i] = work_s;
        attempt.longest_worker[i] = m;
      }
      attempt.shortest_wait_s[i] = std::min(attempt.shortest_wait_s[i], phase_s[index_of(Phase::communication)]);
      StepPhases& longest_s = longest_without[i - begin];
      for (std::size_t p = 0; p < log::phase_count; ++p) longest_s[p] = std::max(longest_s[p], work_s - phase_s[p]);
    }
  }
  BlockSums sum;
  for (std::size_t i = begin; i < end; ++i) {
    sum.shared_work += attempt.longest_work_s[i];
    sum.common_wait += attempt.shortest_wait_s[i];
    for (std::size_t p = 0; p < log::phase_count; ++p) {
      sum.cost[p] += attempt.longest_work_s[i] - longest_without[i - begin][p];
    }
  }
  sum.shared_work -= all_work_s / static_cast<double>(attempt.members.size());
  return sum;
}

void add_attempt(AttemptSteps& attempt, Lockstep& sum) {
  attempt.longest_work_s.resize(attempt.size());
  attempt.longest_worker.resize(attempt.size());
  attempt.shortest_wait_s.resize(attempt.size(), endless_s);
  std::vector<BlockSums> blocks((attempt.size() + steps_a_block - 1) / steps_a_block);
  for_each_index(blocks.size(), [&](std::size_t i) {
    blocks[i] = compare_block(i * steps_a_block, std::min((i + 1) * steps_a_block, attempt.size()), attempt);
  });
  for (const BlockSums& block : blocks) {
    std::ranges::transform(sum.cost, block.cost, sum.cost.begin(), std::plus{});
    sum.common_wait_share += block.common_wait;
    sum.shared_work_s += block.shared_work;
  }

  sum.steps += static_cast<double>(attempt.size());
  for (const Member& member : attempt.members) {
    const Timeline& timeline = member.process->timeline;
    double seconds = seconds_in_steps(attempt, member);
    for (const auto& [step, traced] : timeline.traced_steps) {
      const auto common = attempt.step_at(attempt.alignment.place_near(member, step));
      if (common && attempt.index(member, *common) == step) seconds -= timeline.tracing_s(step);
    }
    sum.seconds += seconds / static_cast<double>(attempt.members.size());
  }
}

}  // namespace

std::optional<std::size_t> AttemptSteps::step_at(std::size_t place) const {
  if (places.empty()) return place >= first && place < end ? std::optional{place - first} : std::nullopt;
  const auto* const found = std::ranges::lower_bound(places, place);
  if (found == places.end() || *found != place) return std::nullopt;
  return static_cast<std::size_t>(found - places.begin());
}

Lockstep lockstep_of(const Job& job) {
  std::vector<std::vector<Member>> attempts = members_by_attempt(job.ranks);
  Lockstep sum;
  for (std::size_t number = 0; number < attempts.size(); ++number) {
    AttemptSteps attempt;
    attempt.number = number;
    attempt.members = std::move(attempts[number]);
    std::erase_if(attempt.members, [](const Member& member) { return member.process->timeline.steps.empty(); });
    if (attempt.members.empty()) continue;
    attempt.alignment = Alignment{job, attempt.members};
    keep_members_in_step(attempt);
    keep_common_steps(attempt);
    if (attempt.first >= attempt.end) continue;
    find_untimed_waits(attempt);
    add_attempt(attempt, sum);
    sum.attempts.push_back(std::move(attempt));
  }
  if (sum.seconds <= 0) return {};
  sum.common_wait_share /= sum.seconds;
  for (double& cost : sum.cost) cost = std::min(cost / sum.seconds, 1.0);
  return sum;
}

}  // namespace stepwatch::analysis
