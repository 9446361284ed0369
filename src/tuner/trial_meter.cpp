#include "tuner/trial_meter.hpp"

#include <algorithm>
#include <utility>

#include "stepwatch/error.hpp"
#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {

TrialMeter::TrialMeter(const TrialPlan& plan, Clocks clocks)
    : plan_{plan},
      clocks_{std::move(clocks)},
      round_{std::max(plan.setting.workers, 1)},
      drained_{std::max<std::int64_t>({plan.setting.queued_batches(), plan.warm_batches, 1})},
      origin_{snapshot()} {}

TrialMeter::Snapshot TrialMeter::snapshot() const {
  return {.time_s = clocks_.now_s(), .stepping_s = stepping_s_, .fetched = result_.fetched, .cpu = clocks_.cpu()};
}

void TrialMeter::on_batch() {
  ++result_.fetched;
  if (result_.fetched == round_) first_round_s_ = clocks_.now_s() - origin_.time_s;
  if (result_.fetched > drained_ || result_.whole_epochs) step();
  const double now_s = clocks_.now_s();
  if (!result_.whole_epochs && result_.fetched % round_ == 0) on_round_end(now_s);
  is_done_ = is_done_ || is_late(now_s);
}

void TrialMeter::step() {
  if (plan_.step_s <= 0) return;
  const double before_s = clocks_.now_s();
  clocks_.sleep(plan_.step_s);
  stepping_s_ += clocks_.now_s() - before_s;
}

void TrialMeter::on_round_end(double now_s) {
  if (!window_) {
    // A consumer that starts on a drained queue waits longer in its first round than it ever will again.
    const std::int64_t unmeasured = drained_ + (plan_.step_s > 0 ? round_ : 0);
    const double settled_s = origin_.time_s + first_round_s_ + (threshold::settling_share * plan_.window_s);
    const bool is_warm = result_.fetched >= threshold::settling_rounds * round_ ||
                         now_s >= origin_.time_s + first_round_s_ + plan_.window_s;
    if (result_.fetched >= unmeasured && now_s >= settled_s && is_warm) window_ = snapshot();
    return;
  }
  const double windows =
      std::clamp(static_cast<double>(round_) / threshold::workers_per_window, 1.0, threshold::max_windows);
  const bool is_full = now_s - window_->time_s >= windows * plan_.window_s &&
                       result_.fetched - window_->fetched >= threshold::min_rounds * round_;
  if (!is_full && !is_late(now_s)) return;
  measure_from(*window_);
  result_.startup_s = std::max(first_round_s_ - (static_cast<double>(round_) * result_.wait_s), 0.0);
  is_done_ = true;
}

void TrialMeter::on_epoch_end() {
  const std::int64_t length = result_.fetched - std::exchange(fetched_before_epoch_, result_.fetched);
  if (length == 0 && result_.fetched == 0) {
    throw Error("the loader gave no batch: its dataset or sampler is empty, or drop_last drops the only batch");
  }
  if (length == 0) {
    throw Error(
        "the loader is empty in its second epoch, and its first is too short to measure; give it a dataset "
        "and a sampler that can be iterated again");
  }
  result_.epoch_batches = length;
  if (result_.whole_epochs && window_) {
    is_done_ = clocks_.now_s() - window_->time_s >= plan_.window_s;
    measure_from(*window_);
    const double epoch_s = static_cast<double>(length) * (result_.wait_s + plan_.step_s);
    result_.startup_s = std::max(first_epoch_s_ - epoch_s, 0.0);
    return;
  }
  // The first epoch warmed the caches and started the workers. It stands in only if no other gets to end.
  if (plan_.setting.workers == 0) measure_from(origin_);
  result_.whole_epochs = true;
  first_epoch_s_ = clocks_.now_s() - origin_.time_s;
  window_ = snapshot();
}

void TrialMeter::measure_from(const Snapshot& start) {
  const Snapshot end = snapshot();
  result_.batches = end.fetched - start.fetched;
  const auto mean = [this](double total) { return std::max(total, 0.0) / static_cast<double>(result_.batches); };
  result_.wait_s = mean(end.time_s - start.time_s - (end.stepping_s - start.stepping_s));
  result_.consumer_cpu_s = mean(end.cpu.consumer_s - start.cpu.consumer_s);
  result_.worker_cpu_s = mean(end.cpu.workers_s - start.cpu.workers_s);
  result_.queued_s = mean(end.cpu.queued_s - start.cpu.queued_s);
}

}  // namespace stepwatch::tuner
