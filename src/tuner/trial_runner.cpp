#include "tuner/trial_runner.hpp"

#include <algorithm>

#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {

TrialRunner::TrialRunner(const TuningRequest& request, const TrialBackend& backend)
    : request_{request}, backend_{backend}, history_{.trials = {}, .epoch_batches = request.epoch_batches} {}

TrialPlan TrialRunner::plan_for(const Setting& setting, bool to_device) const {
  const std::int64_t position = history_.epoch_batches ? batches_read_ % *history_.epoch_batches : batches_read_;
  return {.setting = setting,
          .step_s = request_.step_s,
          .window_s =
              std::clamp(request_.budget_s * threshold::window_share, threshold::min_window_s, threshold::max_window_s),
          .limit_s = backend_.seconds_left(),
          .first_batch = request_.sharding == Sharding::map_style ? position : 0,
          .warm_batches = stream_is_cached_ ? batches_read_ : 0,
          .to_device = to_device};
}

std::optional<double> TrialRunner::run(const Setting& setting, bool to_device) {
  if (const auto shortage = memory_shortage(setting, footprint_, request_.host)) {
    if (!first_memory_shortage_) first_memory_shortage_ = shortage;
    return std::nullopt;
  }
  const TrialPlan plan = plan_for(setting, to_device);
  const double likely_s = history_.trials.empty() ? 0 : history_.trials.back().took_s;
  ran_out_of_time_ = ran_out_of_time_ || plan.limit_s <= likely_s;
  if (ran_out_of_time_) return std::nullopt;

  const std::optional<Measurement> measured = backend_.run(plan);
  if (!measured || measured->batches == 0) {
    ran_out_of_time_ = measured || backend_.seconds_left() <= 0;
    return std::nullopt;
  }
  history_.trials.push_back({.plan = plan, .measured = *measured, .took_s = plan.limit_s - backend_.seconds_left()});
  learn_from(history_.trials.back());
  return history_.rate_of(history_.trials.back());
}

std::optional<double> TrialRunner::measure(const Setting& setting) {
  const auto known = history_.rate(setting);
  return known ? known : run(setting);
}

void TrialRunner::learn_from(const Trial& trial) {
  const Measurement& measured = trial.measured;
  if (!history_.epoch_batches && measured.epoch_batches > 0) history_.epoch_batches = measured.epoch_batches;
  if (!history_.epoch_batches || batches_read_ < *history_.epoch_batches) ++cold_trials_;
  const std::int64_t read = measured.fetched + trial.plan.setting.queued_batches();
  batches_read_ = request_.sharding == Sharding::map_style ? batches_read_ + read : std::max(batches_read_, read);
  footprint_ = {.batch_bytes = std::max(footprint_.batch_bytes, measured.footprint.batch_bytes),
                .shared_bytes = std::max(footprint_.shared_bytes, measured.footprint.shared_bytes),
                .worker_bytes = std::max(footprint_.worker_bytes, measured.footprint.worker_bytes)};
}

void TrialRunner::check_stream_for_cache() {
  if (request_.sharding == Sharding::map_style || history_.trials.empty()) return;
  const Trial first = history_.trials.front();
  if (first.measured.whole_epochs || !run(first.plan.setting)) return;
  Trial& second = history_.trials.back();
  const auto progress = [](const Trial& trial) { return static_cast<double>(trial.measured.fetched) / trial.took_s; };
  stream_is_cached_ = progress(second) > threshold::cached_progress * progress(first);
  second.is_stale = stream_is_cached_;
}

void TrialRunner::forget_earlier_trials() {
  for (Trial& trial : history_.trials) trial.is_stale = &trial != &history_.trials.back();
}

bool TrialRunner::fits(const Setting& setting) const { return !memory_shortage(setting, footprint_, request_.host); }

bool TrialRunner::was_colder(const Trial& trial) const {
  const bool is_all_read = history_.epoch_batches && batches_read_ >= *history_.epoch_batches;
  return is_all_read && !trial.measured.whole_epochs && &trial - history_.trials.data() < cold_trials_;
}

}  // namespace stepwatch::tuner
