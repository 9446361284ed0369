#include "tuner/bottleneck.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.hpp"
#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {
namespace {

/// Workers that were restarted took their CPU time with them.
bool knows_cpu(const Trial& trial) {
  const Setting& setting = trial.plan.setting;
  return !trial.plan.to_device && (setting.workers == 0 || setting.persistent || !trial.measured.whole_epochs);
}

/// The trial with the fewest workers, but at least `min_workers`; of those, the first that isn't stale.
const Trial* simplest_trial(const TrialHistory& history, int min_workers) {
  const auto order = [](const Trial& trial) { return std::pair{trial.plan.setting.workers, trial.is_stale}; };
  const Trial* found = nullptr;
  for (const Trial& trial : history.trials) {
    if (!knows_cpu(trial) || trial.plan.setting.workers < min_workers) continue;
    if (found == nullptr || order(trial) < order(*found)) found = &trial;
  }
  return found;
}

std::optional<Diagnosis> keeps_up(const TrialHistory& history, const Setting& given, double step_s) {
  auto rate = history.rate(given);
  if (!rate) rate = history.rate(cheaper_setting_keeps_up(history, given, step_s).value_or(given));
  if (!rate) return std::nullopt;
  const double wait_s = std::max((1 / *rate) - step_s, 0.0);
  if (step_s > 0 ? *rate * step_s < threshold::good_enough : wait_s > threshold::negligible_batch_s) return {};
  return Diagnosis{.bottleneck = Bottleneck::none,
                   .headline = "The loader keeps up as it is.",
                   .evidence = step_s > 0 ? fmt::format("A step of {} waits {} for its batch.", duration_text(step_s),
                                                        duration_text(wait_s))
                                          : fmt::format("A batch takes {}.", duration_text(wait_s)),
                   .remedy = ""};
}

std::optional<Diagnosis> slow_startup(const TrialHistory& history, const Setting& given, const Setting& chosen,
                                      double step_s) {
  if (given.persistent || !history.epoch_batches) return std::nullopt;
  // A loader without workers is held back by their start-up if that would eat all that they gain.
  const Setting& restarting = given.workers > 0 ? given : chosen;
  const auto kept = history.rate(restarting.with_persistence(true));
  const auto restarted = history.rate(restarting.with_persistence(false));
  if (!kept || !restarted) return std::nullopt;
  const double wait_s = (1 / *restarted) - step_s;
  if ((1 / *restarted) - (1 / *kept) <= threshold::startup_share * wait_s) return std::nullopt;
  if (given.workers == 0 && *restarted > history.rate(given).value_or(0)) return std::nullopt;
  const double epoch_s = static_cast<double>(*history.epoch_batches) / *restarted;
  const double share = 1 - (*restarted / *kept);
  return Diagnosis{
      .bottleneck = Bottleneck::startup,
      .headline = "Starting the workers for each epoch limits the loader.",
      .evidence = fmt::format("With {}, that takes {} of an epoch of {}.", count_text(restarting.workers, "worker"),
                              percent_text(share), duration_text(epoch_s)),
      .remedy = ""};
}

std::optional<Diagnosis> slow_transfer(const TrialHistory& history, const Setting& given, const BatchCost& cost) {
  Diagnosis diagnosis{.bottleneck = Bottleneck::ipc, .headline = ipc_headline, .evidence = "", .remedy = ipc_remedy};
  // A worker collates straight into shared memory, so that copy is how the batch is sent.
  const double making_s = cost.computing_s - cost.packing_s + cost.asleep_s;
  if (const double passing_s = cost.transfer_s + cost.packing_s; passing_s > making_s) {
    diagnosis.evidence = fmt::format("A batch takes {} to make, and {} of CPU time to pass on from a worker.",
                                     duration_text(making_s), duration_text(passing_s));
    return diagnosis;
  }
  if (given.workers == 0) return std::nullopt;
  for (const Trial* trial : history.trials_for(given.with_persistence(true))) {
    const double busy = trial->measured.consumer_cpu_s * history.rate_of(*trial, true);
    if (busy < threshold::saturated_receiver) continue;
    diagnosis.evidence =
        fmt::format("The main process spends {} of its time receiving them.", percent_text(std::min(busy, 1.0)));
    return diagnosis;
  }
  return std::nullopt;
}

}  // namespace

std::string_view name_of(Bottleneck bottleneck) {
  switch (bottleneck) {
    case Bottleneck::cpu: return "cpu";
    case Bottleneck::io: return "io";
    case Bottleneck::ipc: return "ipc";
    case Bottleneck::startup: return "startup";
    case Bottleneck::none: break;
  }
  return "none";
}

BatchCost batch_cost(const TrialHistory& history) {
  const Trial* simplest = simplest_trial(history, 0);
  const Trial& trial = simplest != nullptr ? *simplest : history.trials.front();
  const Measurement& measured = trial.measured;
  const int workers = trial.plan.setting.workers;
  BatchCost cost{.computing_s = workers == 0 ? measured.consumer_cpu_s : measured.worker_cpu_s};
  cost.packing_s = std::min(measured.packing_s, cost.computing_s);
  // A worker also makes its batch during the step, unless it is ahead: then it is idle, not asleep on storage.
  const bool works_during_step = workers > 0 && measured.wait_s > (1 - threshold::good_enough) * trial.plan.step_s;
  const double making_s = std::max(workers, 1) * (measured.wait_s + (works_during_step ? trial.plan.step_s : 0));
  cost.asleep_s = std::max(making_s - cost.computing_s - measured.queued_s, 0.0);
  if (const Trial* sent = simplest_trial(history, 1); sent != nullptr) {
    cost.transfer_s = std::max(sent->measured.consumer_cpu_s + sent->measured.worker_cpu_s - cost.computing_s, 0.0);
  }
  return cost;
}

std::optional<Setting> cheaper_setting_keeps_up(const TrialHistory& history, const Setting& given, double step_s) {
  for (const Setting& setting : history.settings()) {
    const bool is_cheaper = setting.workers > 0 && setting.workers <= given.workers &&
                            setting.prefetch <= given.prefetch && (given.persistent || !setting.persistent);
    if (is_cheaper && history.rate(setting).value_or(0) * step_s >= threshold::good_enough) return setting;
  }
  return std::nullopt;
}

Diagnosis diagnose(const TrialHistory& history, const Setting& given, const Setting& chosen, double step_s) {
  const BatchCost cost = batch_cost(history);
  if (auto found = keeps_up(history, given, step_s)) return *found;
  if (auto found = slow_startup(history, given, chosen, step_s)) return *found;
  if (auto found = slow_transfer(history, given, cost)) return *found;
  const std::string evidence = fmt::format("Making a batch takes {} of computing and {} asleep.",
                                           duration_text(cost.computing_s), duration_text(cost.asleep_s));
  if (cost.asleep_s > cost.computing_s) {
    return {.bottleneck = Bottleneck::io,
            .headline = "Waiting for storage limits the loader.",
            .evidence = evidence,
            .remedy = "Beyond that, read from faster storage, or in larger pieces."};
  }
  return {.bottleneck = Bottleneck::cpu,
          .headline = "Computing the samples limits the loader.",
          .evidence = evidence,
          .remedy = "Beyond that, do less work for each sample, or get more cores."};
}

}  // namespace stepwatch::tuner
