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

/// Some steps in a row of one attempt.
struct Block {
  const AttemptSteps* attempt = nullptr;
  std::size_t begin = 0;
  std::vector<StepSpread> steps;

  [[nodiscard]] StepPhases phases(const Member& member, std::size_t i) const {
    return attempt->phases(member, begin + i);
  }

  void add(const Member& member) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const StepPhases phase_s = phases(member, i);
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
};

/// Calls `visit` with each block that has a rank which isn't left out.
void for_each_block(const Lockstep& lockstep, std::span<const std::size_t> left_out, const auto& visit) {
  for (const AttemptSteps& attempt : lockstep.attempts) {
    for (Block block{.attempt = &attempt, .steps = {}}; block.begin < attempt.size(); block.begin += steps_a_block) {
      block.steps.assign(std::min(steps_a_block, attempt.size() - block.begin), {});
      for (const Member& member : attempt.members) {
        if (!std::ranges::binary_search(left_out, member.rank_index)) block.add(member);
      }
      if (block.steps.front().ranks > 0) visit(block);
    }
  }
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

void add_excesses(const Block& block, std::span<Excess> excesses) {
  std::vector<double> mean_s(block.steps.size());
  std::ranges::transform(block.steps, mean_s.begin(), &StepSpread::mean_s);
  for (const Member& member : block.attempt->members) {
    Excess sum = excesses[member.rank_index];
    for (std::size_t i = 0; i < mean_s.size(); ++i) {
      const double excess_s = total_of(training_parts(block.phases(member, i))) - mean_s[i];
      sum = {.steps = sum.steps + 1, .sum = sum.sum + excess_s, .squares = sum.squares + (excess_s * excess_s)};
    }
    excesses[member.rank_index] = sum;
  }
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

std::size_t largest_of(std::span<const double> values) {
  return static_cast<std::size_t>(std::ranges::max_element(values) - values.begin());
}

/// Replays each step with the suspects training as their peers did on average.
class SuspectReplay {
 public:
  void add(const Block& peers, Lateness& lateness) {
    std::vector<double> replayed_s(peers.steps.size());
    std::ranges::transform(peers.steps, replayed_s.begin(), &StepSpread::longest_work_s);
    for (const Member& member : peers.attempt->members) {
      if (!std::ranges::binary_search(lateness.stragglers, member.rank_index)) continue;
      for (std::size_t i = 0; i < replayed_s.size(); ++i) {
        const StepPhases phase_s = peers.phases(member, i);
        const TrainingSeconds parts = training_parts(phase_s);
        const double excess_s = total_of(parts) - peers.steps[i].mean_s();
        replayed_s[i] = std::max(replayed_s[i], work_of(phase_s) - excess_s);
        if (member.rank_index == lateness.worst) add_worst(parts, peers.steps[i]);
      }
    }
    for (std::size_t i = 0; i < replayed_s.size(); ++i) {
      const float longest_s = peers.attempt->longest_work_s[peers.begin + i];
      gain_s_ += longest_s - replayed_s[i];
      lateness.last_steps += static_cast<double>(longest_s > peers.steps[i].longest_work_s);
    }
  }

  /// Clears the stragglers if too little would be gained.
  void judge(const Lockstep& lockstep, Lateness& lateness) const {
    // The replay also takes away the suspects' share of the jitter, which no fix would.
    lateness.straggler_share = std::min(gain_s_, steady_gain_s_) / lockstep.seconds;
    if (lateness.straggler_share < threshold::finding_share || worst_steps_ == 0) {
      lateness.stragglers.clear();
      return;
    }
    TrainingSeconds behind{};
    std::ranges::transform(worst_sum_, peers_sum_, behind.begin(), std::minus{});
    const std::size_t part = largest_of(behind);
    lateness.phase = training_phases[part];
    lateness.phase_s = worst_sum_[part] / worst_steps_;
    lateness.peers_phase_s = peers_sum_[part] / worst_steps_;
  }

 private:
  void add_worst(const TrainingSeconds& parts, const StepSpread& peers) {
    steady_gain_s_ += total_of(parts) - peers.mean_s();
    ++worst_steps_;
    for (std::size_t p = 0; p < parts.size(); ++p) {
      worst_sum_[p] += parts[p];
      peers_sum_[p] += peers.sum[p] / peers.ranks;
    }
  }

  double gain_s_ = 0;
  double steady_gain_s_ = 0;
  double worst_steps_ = 0;
  TrainingSeconds worst_sum_{};
  TrainingSeconds peers_sum_{};
};

/// How far each step's longest training is above its mean.
class Imbalance {
 public:
  explicit Imbalance(std::size_t ranks) : by_rank_(ranks) {}

  void add(const Block& block) {
    for (const StepSpread& step : block.steps) {
      const double late_s = step.longest_s - step.mean_s();
      lost_s_ += late_s;
      squares_ += late_s * late_s;
      by_rank_[step.longest_rank] += late_s;
      longest_s_ += step.longest_s;
      mean_s_ += step.mean_s();
      for (std::size_t p = 0; p < by_part_.size(); ++p) by_part_[p] += step.longest[p] - (step.sum[p] / step.ranks);
    }
  }

  void fill_in(const Lockstep& lockstep, Lateness& lateness) const {
    lateness.longest_s = longest_s_ / lockstep.steps;
    lateness.mean_s = mean_s_ / lockstep.steps;
    lateness.imbalance_share = 0;
    if (lost_s_ <= 0) return;
    lateness.imbalance_share = lost_s_ / lockstep.seconds;
    lateness.uneven_steps = lost_s_ * lost_s_ / squares_;
    lateness.uneven_phase = training_phases[largest_of(by_part_)];
    lateness.leader = largest_of(by_rank_);
    lateness.leader_share = by_rank_[lateness.leader] / lost_s_;
  }

 private:
  double lost_s_ = 0;
  double squares_ = 0;
  double longest_s_ = 0;
  double mean_s_ = 0;
  TrainingSeconds by_part_{};
  std::vector<double> by_rank_;
};

}  // namespace

Lateness lateness_of(const Job& job, const Lockstep& lockstep) {
  Lateness lateness;
  const std::size_t ranks = job.ranks.size();
  if (ranks < 2 || job.ranks_are_guessed || lockstep.attempts.empty()) return lateness;

  Imbalance of_all{ranks};
  std::vector<Excess> excesses(ranks);
  for_each_block(lockstep, {}, [&](const Block& block) {
    of_all.add(block);
    add_excesses(block, excesses);
  });
  of_all.fill_in(lockstep, lateness);
  find_suspects(excesses, lateness);
  if (lateness.stragglers.empty() && lateness.leader_share > threshold::max_leader_share &&
      lateness.uneven_steps >= threshold::min_uneven_steps) {
    lateness.stragglers = {lateness.worst = lateness.leader};
  }
  if (lateness.stragglers.empty()) return lateness;

  Imbalance of_peers{ranks};
  SuspectReplay replay;
  for_each_block(lockstep, lateness.stragglers, [&](const Block& peers) {
    of_peers.add(peers);
    replay.add(peers, lateness);
  });
  replay.judge(lockstep, lateness);
  if (!lateness.stragglers.empty()) of_peers.fill_in(lockstep, lateness);
  return lateness;
}

}  // namespace stepwatch::analysis
