// The trials so far, and the rate that they give to each setting.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tuner/trial.hpp"

namespace stepwatch::tuner {

struct TrialHistory {
  std::vector<Trial> trials;
  std::optional<std::int64_t> epoch_batches;

  /// Batches a second, epoch after epoch. Persistent workers start once, which doesn't count.
  [[nodiscard]] double rate_of(const Trial& trial, bool persistent) const;
  [[nodiscard]] double rate_of(const Trial& trial) const { return rate_of(trial, trial.plan.setting.persistent); }

  /// The trials that speak for `setting`. One within an epoch does so with persistent workers and without.
  [[nodiscard]] std::vector<const Trial*> trials_for(const Setting& setting) const;
  /// The mean over those trials.
  [[nodiscard]] std::optional<double> rate(const Setting& setting) const;
  /// Those that have a rate, cheapest first.
  [[nodiscard]] std::vector<Setting> settings() const;
};

}  // namespace stepwatch::tuner
