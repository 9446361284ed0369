#include "diagnose/lateness.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

using log::Phase;

/// A straggler is above the mean by this many standard errors, which chance gives one rank in 700.
constexpr double straggler_standard_errors = 3;
constexpr double min_straggler_steps = 3;

constexpr auto training_phases = log::phases_where<log::is_training>;
using TrainingSeconds = std::array<double, training_phases.size()>;

TrainingSeconds training_parts(const std::array<float, log::phase_count>& phase_s) {
  TrainingSeconds parts{};
  std::ranges::transform(training_phases, parts.begin(), [&](Phase phase) { return phase_s[index_of(phase)]; });
  return parts;
}

double total_of(const TrainingSeconds& parts) { return std::reduce(parts.begin(), parts.end()); }

/// One step's training, over some of the ranks.
struct StepSpread {
  TrainingSeconds sum{};
  TrainingSeconds longest{};
  double longest_s = 0;
  std::size_t longest_rank = 0;
  double longest_work_s = 0;
  double ranks = 0;

  [[nodiscard]] double mean_s() const { return total_of(sum) / ranks; }
};

using Spreads = std::vector<std::vector<StepSpread>>;  // By attempt and step.

Spreads spreads_without(const Lockstep& lockstep, std::span<const std::size_t> left_out) {
  Spreads spreads;
  for (const AttemptSteps& attempt : lockstep.attempts) {
    std::vector<StepSpread>& steps = spreads.emplace_back(attempt.size());
    for (const Member& member : attempt.members) {
      if (std::ranges::binary_search(left_out, member.rank_index)) continue;
      for (std::size_t i = 0; i < attempt.size(); ++i) {
        const auto phase_s = attempt.phases(member, i);
        const TrainingSeconds parts = training_parts(phase_s);
        StepSpread& step = steps[i];
        std::ranges::transform(step.sum, parts, step.sum.begin(), std::plus{});
        step.longest_work_s = std::max<double>(step.longest_work_s, work_of(phase_s));
        ++step.ranks;
        if (const double seconds = total_of(parts); seconds > step.longest_s) {
          step.longest = parts;
          step.longest_s = seconds;
          step.longest_rank = member.rank_index;
        }
      }
    }
  }
  return spreads;
}

/// How far one rank's training is above the mean of each step.
struct Excess {
  double steps = 0;
  double sum = 0;
  double squares = 0;

  [[nodiscard]] double mean() const { return steps > 0 ? sum / steps : 0; }
  /// In standard errors. One stall gives 1, however long it is, and k like ones about the root of k.
  [[nodiscard]] bool is_consistent() const {
    const double variance = (squares - (sum * mean())) / std::max(steps - 1, 1.0);
    return steps >= min_straggler_steps &&
           mean() > straggler_standard_errors * std::sqrt(std::max(variance, 0.0) / steps);
  }
};

std::vector<Excess> excesses_of(std::size_t ranks, const Lockstep& lockstep, const Spreads& spreads) {
  std::vector<Excess> excesses(ranks);
  for (std::size_t r = 0; r < spreads.size(); ++r) {
    const AttemptSteps& attempt = lockstep.attempts[r];
    std::vector<double> mean_s(attempt.size());
    std::ranges::transform(spreads[r], mean_s.begin(), &StepSpread::mean_s);
    for (const Member& member : attempt.members) {
      Excess sum = excesses[member.rank_index];
      for (std::size_t i = 0; i < attempt.size(); ++i) {
        const double excess_s = total_of(training_parts(attempt.phases(member, i))) - mean_s[i];
        sum = {.steps = sum.steps + 1, .sum = sum.sum + excess_s, .squares = sum.squares + (excess_s * excess_s)};
      }
      excesses[member.rank_index] = sum;
    }
  }
  return excesses;
}

/// Those that are consistently late, and about as far behind the ranks that aren't as the worst one.
void find_suspects(std::span<const Excess> excesses, Lateness& lateness) {
  double peers = 0;
  double peers_sum = 0;
  double worst_s = 0;
  for (std::size_t i = 0; i < excesses.size(); ++i) {
    if (excesses[i].steps == 0) continue;
    if (!excesses[i].is_consistent()) {
      ++peers;
      peers_sum += excesses[i].mean();
    } else if (excesses[i].mean() > worst_s) {
      std::tie(worst_s, lateness.worst) = std::pair{excesses[i].mean(), i};
    }
  }
  for (std::size_t i = 0; i < excesses.size() && peers > 0; ++i) {
    if (excesses[i].is_consistent() &&
        excesses[i].mean() >= std::lerp(peers_sum / peers, worst_s, threshold::like_the_worst_ratio)) {
      lateness.stragglers.push_back(i);
    }
  }
}

/// Replays each step with the suspects training as their peers did on average.
void judge_suspects(const Lockstep& lockstep, const Spreads& peers, Lateness& lateness) {
  double gain_s = 0;
  double steady_gain_s = 0;
  double worst_steps = 0;
  TrainingSeconds worst_sum{};
  TrainingSeconds peers_sum{};
  for (std::size_t r = 0; r < peers.size(); ++r) {
    const AttemptSteps& attempt = lockstep.attempts[r];
    std::vector<double> replayed_s(attempt.size());
    std::ranges::transform(peers[r], replayed_s.begin(), &StepSpread::longest_work_s);
    if (peers[r].front().ranks == 0) continue;
    for (const Member& member : attempt.members) {
      if (!std::ranges::binary_search(lateness.stragglers, member.rank_index)) continue;
      for (std::size_t i = 0; i < attempt.size(); ++i) {
        const auto phase_s = attempt.phases(member, i);
        const TrainingSeconds parts = training_parts(phase_s);
        const double excess_s = total_of(parts) - peers[r][i].mean_s();
        replayed_s[i] = std::max(replayed_s[i], work_of(phase_s) - excess_s);
        if (member.rank_index != lateness.worst) continue;
        steady_gain_s += excess_s;
        ++worst_steps;
        for (std::size_t p = 0; p < parts.size(); ++p) {
          worst_sum[p] += parts[p];
          peers_sum[p] += peers[r][i].sum[p] / peers[r][i].ranks;
        }
      }
    }
    for (std::size_t i = 0; i < attempt.size(); ++i) {
      gain_s += attempt.longest_work_s[i] - replayed_s[i];
      lateness.last_steps += static_cast<double>(attempt.longest_work_s[i] > peers[r][i].longest_work_s);
    }
  }
  // The replay also takes away the suspects' share of the jitter, which no fix would.
  lateness.straggler_share = std::min(gain_s, steady_gain_s) / lockstep.seconds;
  if (lateness.straggler_share < threshold::finding_share || worst_steps == 0) {
    lateness.stragglers.clear();
    return;
  }
  TrainingSeconds behind{};
  std::ranges::transform(worst_sum, peers_sum, behind.begin(), std::minus{});
  const auto part = static_cast<std::size_t>(std::ranges::max_element(behind) - behind.begin());
  lateness.phase = training_phases[part];
  lateness.phase_s = worst_sum[part] / worst_steps;
  lateness.peers_phase_s = peers_sum[part] / worst_steps;
}

void add_imbalance(std::size_t ranks, const Lockstep& lockstep, const Spreads& spreads, Lateness& lateness) {
  double lost_s = 0;
  double squares = 0;
  TrainingSeconds by_part{};
  std::vector<double> by_rank(ranks);
  lateness.longest_s = lateness.mean_s = lateness.imbalance_share = 0;
  for (const std::vector<StepSpread>& attempt : spreads) {
    for (const StepSpread& step : attempt) {
      if (step.ranks == 0) continue;
      const double late_s = step.longest_s - step.mean_s();
      lost_s += late_s;
      squares += late_s * late_s;
      by_rank[step.longest_rank] += late_s;
      lateness.longest_s += step.longest_s / lockstep.steps;
      lateness.mean_s += step.mean_s() / lockstep.steps;
      for (std::size_t p = 0; p < by_part.size(); ++p) by_part[p] += step.longest[p] - (step.sum[p] / step.ranks);
    }
  }
  if (lost_s <= 0) return;
  lateness.imbalance_share = lost_s / lockstep.seconds;
  lateness.uneven_steps = lost_s * lost_s / squares;
  lateness.uneven_phase =
      training_phases[static_cast<std::size_t>(std::ranges::max_element(by_part) - by_part.begin())];
  lateness.leader = static_cast<std::size_t>(std::ranges::max_element(by_rank) - by_rank.begin());
  lateness.leader_share = by_rank[lateness.leader] / lost_s;
}

}  // namespace

Lateness lateness_of(const Job& job, const Lockstep& lockstep) {
  Lateness lateness;
  if (job.ranks.size() < 2 || job.ranks_are_guessed || lockstep.attempts.empty()) return lateness;
  const Spreads spreads = spreads_without(lockstep, {});
  add_imbalance(job.ranks.size(), lockstep, spreads, lateness);
  find_suspects(excesses_of(job.ranks.size(), lockstep, spreads), lateness);
  if (lateness.stragglers.empty() && lateness.leader_share > threshold::max_leader_share &&
      lateness.uneven_steps >= threshold::min_uneven_steps) {
    lateness.stragglers = {lateness.worst = lateness.leader};
  }
  if (lateness.stragglers.empty()) return lateness;
  const Spreads peers = spreads_without(lockstep, lateness.stragglers);
  judge_suspects(lockstep, peers, lateness);
  if (!lateness.stragglers.empty()) add_imbalance(job.ranks.size(), lockstep, peers, lateness);
  return lateness;
}

}  // namespace stepwatch::analysis
