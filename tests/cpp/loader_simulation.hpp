// Loaders whose true rates are known. The tuner and its meter are the real ones, on a simulated clock.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <set>
#include <vector>

#include "tuner/trial_meter.hpp"
#include "tuner/tuning.hpp"

namespace stepwatch::test {

/// Seconds for a batch, unless named otherwise.
struct Pipeline {
  double computing_s = 0.0001;
  double asleep_s = 0;
  double sending_s = 0;    ///< CPU time of a worker.
  double receiving_s = 0;  ///< CPU time of the consumer.
  double packing_s = 0;    ///< Part of computing.
  double startup_s = 0.01;
  double first_workers_delay_s = 0;  ///< The others fill their queues meanwhile.
  double pageable_copy_s = 0;
  double stall_s = 0;  ///< Of every seventh batch.
  double noise = 0;
  bool is_cached = false;  ///< A batch that was read before doesn't sleep.
  std::int64_t epoch_batches = 1'000'000;
  tuner::MemoryFootprint footprint;
};

/// Deals batches out to workers in turn and hands them over in order, as DataLoader does.
class Simulation {
 public:
  explicit Simulation(Pipeline pipeline, int cores = 8, unsigned seed = 1) : pipeline_{pipeline}, random_{seed} {
    request.host.cpus = cores;
    request.budget_s = 60;
    request.epoch_batches = pipeline.epoch_batches;
  }

  tuner::TuningResult tune() {
    const double deadline_s = now_s_ + request.budget_s;
    return tuner::tune(request, {.run = [this](const tuner::TrialPlan& plan) { return run(plan); },
                                 .seconds_left = [&] { return deadline_s - now_s_; }});
  }

  tuner::Measurement run(const tuner::TrialPlan& plan) {
    luck_ = 1 + (pipeline_.noise * std::normal_distribution<>{}(random_));
    tuner::TrialMeter meter{plan,
                            {.now_s = [this] { return now_s_; },
                             .sleep = [this](double seconds) { now_s_ += seconds; },
                             .cpu = [this] { return cpu_; }}};
    for (bool is_first = true; !meter.is_done(); is_first = false) run_epoch(plan, is_first, meter);
    tuner::Measurement measured = meter.measurement();
    measured.footprint = pipeline_.footprint;
    measured.packing_s = plan.setting.workers == 0 ? pipeline_.packing_s : 0;
    return measured;
  }

  tuner::TuningRequest request;

 private:
  double make(std::int64_t batch, int workers) {
    const double cpu_s = pipeline_.computing_s + (workers > 0 ? pipeline_.sending_s : 0);
    const bool is_new = read_.insert(batch % pipeline_.epoch_batches).second;
    const double asleep_s =
        (is_new || !pipeline_.is_cached ? pipeline_.asleep_s : 0) + (batch % 7 == 0 ? pipeline_.stall_s : 0);
    const double queued_s = std::max((cpu_s * workers / request.host.cpus) - cpu_s - asleep_s, 0.0);
    (workers > 0 ? cpu_.workers_s : cpu_.consumer_s) += cpu_s * luck_;
    cpu_.queued_s += queued_s * luck_;
    return (cpu_s + asleep_s + queued_s) * luck_;
  }

  void run_epoch(const tuner::TrialPlan& plan, bool is_first, tuner::TrialMeter& meter) {
    const int workers = plan.setting.workers;
    const bool starts = is_first || !plan.setting.persistent;
    std::vector<double> free_s(static_cast<std::size_t>(workers), now_s_ + (starts ? pipeline_.startup_s : 0));
    if (workers > 0 && starts) free_s[0] += pipeline_.first_workers_delay_s;
    std::vector<double> ready_s;
    const auto fetch_next = [&] {
      const auto batch = static_cast<std::int64_t>(ready_s.size());
      if (batch == pipeline_.epoch_batches) return;
      double& free = free_s[ready_s.size() % free_s.size()];
      free = std::max(free, now_s_) + make(plan.first_batch + batch, workers);
      ready_s.push_back(free);
    };
    for (int i = 0; i < plan.setting.queued_batches(); ++i) fetch_next();
    for (std::int64_t batch = 0; batch < pipeline_.epoch_batches; ++batch) {
      if (workers == 0) {
        now_s_ += make(plan.first_batch + batch, 0);
      } else {
        now_s_ = std::max(now_s_, ready_s[static_cast<std::size_t>(batch)]) + pipeline_.receiving_s;
        cpu_.consumer_s += pipeline_.receiving_s;
        fetch_next();
      }
      if (plan.to_device && !plan.setting.pinned) now_s_ += pipeline_.pageable_copy_s;
      meter.on_batch();
      if (meter.is_done()) return;
    }
    meter.on_epoch_end();
  }

  Pipeline pipeline_;
  std::mt19937 random_;
  double now_s_ = 0;
  double luck_ = 1;
  tuner::CpuTotals cpu_;
  std::set<std::int64_t> read_;
};

inline Pipeline computing(double seconds) {
  Pipeline pipeline;
  pipeline.computing_s = seconds;
  return pipeline;
}

inline Pipeline sleeping(double seconds) {
  Pipeline pipeline = computing(0.001);
  pipeline.asleep_s = seconds;
  return pipeline;
}

}  // namespace stepwatch::test
