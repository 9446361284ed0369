#include "tuner/history.hpp"

#include <algorithm>
#include <set>

namespace stepwatch::tuner {

double TrialHistory::rate_of(const Trial& trial, bool persistent) const {
  double batch_s = trial.plan.step_s + trial.measured.wait_s;
  if (epoch_batches && trial.plan.setting.workers > 0 && !persistent && !trial.measured.whole_epochs) {
    batch_s += trial.measured.startup_s / static_cast<double>(*epoch_batches);
  }
  return 1 / std::max(batch_s, 1e-9);
}

std::vector<const Trial*> TrialHistory::trials_for(const Setting& setting) const {
  std::vector<const Trial*> found;
  for (const Trial& trial : trials) {
    if (trial.is_stale || trial.plan.to_device) continue;
    const Setting& tried = trial.plan.setting;
    if (setting == (trial.measured.whole_epochs ? tried : tried.with_persistence(setting.persistent))) {
      found.push_back(&trial);
    }
  }
  return found;
}

std::optional<double> TrialHistory::rate(const Setting& setting) const {
  const std::vector<const Trial*> evidence = trials_for(setting);
  if (evidence.empty()) return std::nullopt;
  double sum = 0;
  for (const Trial* trial : evidence) sum += rate_of(*trial, setting.persistent);
  return sum / static_cast<double>(evidence.size());
}

std::vector<Setting> TrialHistory::settings() const {
  std::set<Setting> known;
  for (const Trial& trial : trials) {
    for (const bool persistent : {false, true}) {
      const Setting setting = trial.plan.setting.with_persistence(persistent);
      if (rate(setting)) known.insert(setting);
    }
  }
  return {known.begin(), known.end()};
}

}  // namespace stepwatch::tuner
