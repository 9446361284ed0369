#include "tuner/tuning.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.hpp"
#include "stepwatch/error.hpp"
#include "tuner/search.hpp"
#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {
namespace {

void add_warnings(const TrialRunner& runner, bool is_noisy, TuningResult& tuning) {
  const TuningRequest& request = tuning.request;
  std::vector<std::string>& warnings = tuning.warnings;
  constexpr std::string_view remedy = "Shard it by torch.utils.data.get_worker_info().";
  if (request.sharding == Sharding::duplicated) {
    warnings.push_back(fmt::format(
        "The IterableDataset is not sharded: each worker beyond the first would duplicate every sample{}. {}",
        request.given.workers > 1 ? fmt::format(", as your {} do now", request.given.workers) : "", remedy));
  } else if (request.sharding == Sharding::reshuffled) {
    warnings.push_back(
        fmt::format("The IterableDataset is not sharded: its workers differ only in their random "
                    "seeds. Unless it draws samples without end, each duplicates them all. {}",
                    remedy));
  }
  if (const auto& shortage = runner.first_memory_shortage()) warnings.push_back(*shortage);
  if (runner.ran_out_of_time()) {
    warnings.emplace_back(
        "Time ran out before the search was done, so a better setting may exist. Raise "
        "max_time_seconds.");
  }
  if (is_noisy) {
    warnings.emplace_back(
        "Two trials of one setting differed widely, so the choice is uncertain. Tune on a quiet "
        "host, or raise max_time_seconds for longer trials.");
  }
}

void add_notes(const TrialHistory& history, TuningResult& tuning) {
  const TuningRequest& request = tuning.request;
  const double step_share = history.rate(tuning.chosen).value_or(0) * request.step_s;
  if (request.step_s > 0 && step_share < threshold::good_enough) {
    tuning.notes.push_back(fmt::format("No setting that was tried hides the loader: {} of the time is still a wait.",
                                       percent_text(1 - step_share)));
  }
  if (tuning.chosen.persistent && !request.given.persistent) {
    tuning.notes.emplace_back(
        "Persistent workers keep their copy of the dataset, so changes that you make to it "
        "between epochs don't reach them.");
  }
  if (std::ranges::any_of(history.trials, &Trial::is_stale)) {
    tuning.notes.emplace_back(
        "Data that was read before came faster. Trials that this made incomparable are left out.");
  }
}

/// Pinning only costs the loader time. It pays in the copy to the GPU, so these two trials include that.
std::optional<bool> pinning_pays(TrialRunner& runner, Setting setting) {
  const auto pageable = runner.run(setting, true);
  setting.pinned = true;
  const auto pinned = runner.run(setting, true);
  if (!pageable || !pinned) return std::nullopt;
  return *pageable < threshold::good_enough * *pinned;
}

void choose_pinning(TrialRunner& runner, TuningResult& tuning) {
  const TuningRequest& request = tuning.request;
  if (request.gpu == GpuState::absent) return;
  const auto pays = request.gpu == GpuState::usable ? pinning_pays(runner, tuning.chosen) : std::nullopt;
  tuning.chosen.pinned = pays.value_or(request.given.pinned);
  if (request.gpu == GpuState::taken) {
    tuning.notes.emplace_back(
        "pin_memory is left as it was: trials can't use the GPU once this process has. To have "
        "it tried, tune earlier or with python -m stepwatch.data.");
  }
}

}  // namespace

TuningResult tune(const TuningRequest& request, const TrialBackend& backend) {
  TrialRunner runner{request, backend};
  const std::optional<SearchResult> choice = search(request, runner);
  if (!choice) {
    throw Error(fmt::format("the loader gave too few batches in {} to be measured; raise max_time_seconds",
                            duration_text(request.budget_s)));
  }
  TuningResult tuning;
  tuning.request = request;
  tuning.chosen = choice->setting;
  // With no end of an epoch in sight, nothing speaks for a change.
  if (!runner.history().epoch_batches) tuning.chosen = tuning.chosen.with_persistence(request.given.persistent);
  tuning.diagnosis = diagnose(runner.history(), request.given.unpinned(), tuning.chosen, request.step_s);
  add_notes(runner.history(), tuning);
  choose_pinning(runner, tuning);
  add_warnings(runner, choice->is_noisy, tuning);
  tuning.history = runner.history();
  tuning.took_s = request.budget_s - backend.seconds_left();
  return tuning;
}

}  // namespace stepwatch::tuner
