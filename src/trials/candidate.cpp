#include "trials/candidate.hpp"

#include <algorithm>
#include <utility>

#include "base/statistics.hpp"
#include "compare/comparison.hpp"

namespace stepwatch::trials {
namespace {

/// Start-up varies by this much of itself, or by a second, for no reason of the job's.
constexpr double lead_noise_share = 0.25;
constexpr double lead_noise_s = 1;

/// Other work on the machine only ever slows a run.
constexpr double disturbed_ratio = 1.25;

/// Those with these changes that were measured, without any that is far slower than their median.
std::vector<const Trial*> steady_trials(std::span<const Trial> trials, const Changes& changes) {
  std::vector<const Trial*> found;
  std::vector<double> step_s;
  for (const Trial& trial : trials) {
    if (trial.changes != changes || trial.end != Trial::End::measured) continue;
    found.push_back(&trial);
    step_s.push_back(trial.run.per_step.seconds);
  }
  if (found.empty()) return found;
  const double limit_s = disturbed_ratio * percentile(step_s, 50);
  std::erase_if(found, [limit_s](const Trial* trial) { return trial->run.per_step.seconds > limit_s; });
  return found;
}

/// From the last before `first` to the first after `last`. The machine's speed drifts, so others would say less.
std::vector<const Trial*> baselines_around(std::span<const Trial> trials, const Trial* first, const Trial* last) {
  std::vector<const Trial*> found;
  for (const Trial* trial : steady_trials(trials, {})) {
    if (trial < first) found.clear();
    found.push_back(trial);
    if (trial > last) break;
  }
  return found;
}

std::vector<analysis::ComparedRun> runs_of(std::span<const Trial* const> trials) {
  std::vector<analysis::ComparedRun> runs(trials.size());
  std::ranges::transform(trials, runs.begin(), &Trial::run);
  return runs;
}

LossComparison worst_losses(std::span<const Trial> all, std::span<const Trial* const> own) {
  std::vector<Losses> baselines;
  for (const Trial* trial : steady_trials(all, {})) baselines.push_back(trial->losses);
  std::vector<LossComparison> each;
  for (const Trial* trial : own) each.push_back(compare_losses(baselines, trial->losses));
  return std::ranges::max(each, {}, [](const auto& loss) { return std::pair{loss.kind, loss.max_difference}; });
}

/// Of the first trial: later ones find what was compiled in a cache.
std::optional<OneOffCost> one_off_cost(std::span<const Trial* const> baselines, const Trial& first, double speedup) {
  const Trial& slowest = *std::ranges::max(baselines, {}, &Trial::lead_s);
  OneOffCost cost{.seconds = first.lead_s - slowest.lead_s, .steps_to_earn = std::nullopt};
  if (cost.seconds < std::max(lead_noise_s, lead_noise_share * slowest.lead_s)) return std::nullopt;
  if (speedup > 1) cost.steps_to_earn = cost.seconds / (slowest.run.per_step.seconds * (1 - (1 / speedup)));
  return cost;
}

}  // namespace

bool Candidate::changes_arithmetic() const {
  return std::ranges::any_of(changes, [](const Change& change) { return setting_of(change).changes_arithmetic; });
}

bool Candidate::changes_numerics() const {
  using enum LossComparison::Kind;
  return changes_arithmetic() || loss.kind == rounded || loss.kind == alike || loss.kind == diverged;
}

bool Candidate::is_sound() const {
  using enum LossComparison::Kind;
  return is_measured() && loss.kind != diverged && (loss.kind != unknown || !changes_arithmetic());
}

std::size_t count_disturbed(std::span<const Trial> trials) {
  return static_cast<std::size_t>(std::ranges::count_if(trials, [trials](const Trial& trial) {
    return trial.end == Trial::End::measured && std::ranges::count(steady_trials(trials, trial.changes), &trial) == 0;
  }));
}

Candidate judge(std::span<const Trial> trials, const Changes& changes) {
  Candidate candidate;
  candidate.changes = changes;
  std::vector<const Trial*> own;
  for (const Trial& trial : trials) {
    if (trial.changes != changes) continue;
    if (trial.end == Trial::End::measured) {
      own.push_back(&trial);
    } else if (trial.end != Trial::End::out_of_time || own.empty()) {  // The end of the budget is no fault of its own.
      candidate.end = trial.end;
      candidate.reason = trial.reason;
      return candidate;
    }
  }
  const std::vector<const Trial*> steady = steady_trials(trials, changes);
  const std::vector<const Trial*> baselines = baselines_around(trials, steady.front(), steady.back());
  const analysis::Comparison comparison = analysis::compare(runs_of(baselines), runs_of(steady));
  candidate.runs = steady.size();
  candidate.speedup = comparison.speedup();
  if (const auto& change = comparison.interval; change && comparison.sees_noise_between_runs()) {
    candidate.interval = {.low = 1 / (1 + change->high), .high = 1 / (1 + change->low)};
  }
  candidate.loss = worst_losses(trials, own);
  candidate.one_off = one_off_cost(baselines, *own.front(), candidate.speedup);
  candidate.applied = own.front()->applied;
  return candidate;
}

}  // namespace stepwatch::trials
