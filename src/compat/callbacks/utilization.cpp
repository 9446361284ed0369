#include "compat/callbacks/utilization.hpp"

#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "compat/callbacks/epoch_utilization.hpp"
#include "probes/gpu/cuda.hpp"
#include "probes/gpu/nvml_thread.hpp"
#include "probes/gpu/visible_gpus.hpp"
#include "record/failure.hpp"

namespace stepwatch::callbacks {
namespace {

// NVML averages over 1/6 to 1 s, so at this rate little of an epoch goes unseen.
constexpr std::chrono::milliseconds utilization_interval{250};
// How long a short epoch's end waits for its only sample. That takes milliseconds, unless NVML is still starting.
constexpr std::chrono::seconds first_sample_timeout{1};

const char* why_no_gpu(const probes::GpuChoice& choice) {
  if (choice.devices) return "`devices` is empty";
  return choice.visible ? "CUDA_VISIBLE_DEVICES names no GPU of this machine" : "this machine has no NVIDIA GPU";
}

}  // namespace

class UtilizationMeter::Sampler final : public probes::NvmlThread {
 public:
  explicit Sampler(probes::GpuChoice choice) : choice_(std::move(choice)) {}

  void begin_epoch() {
    const Lock held = lock();
    epoch_ = std::make_shared<EpochUtilization>();
    schedule(Clock::now() + utilization_interval);
  }

  void end_step() {
    const Lock held = lock();
    if (!epoch_) return;
    if (!epoch_->has_steps() && !epoch_->has_samples()) schedule(Clock::now());  // In case the epoch is short.
    epoch_->end_step();
  }

  Metrics end_epoch() {
    Lock held = lock();
    const auto is_settled = [this] { return !epoch_ || !epoch_->has_steps() || epoch_->has_samples(); };
    if (!is_late_) is_late_ = !wait_for(held, first_sample_timeout, is_settled);
    if (!is_stopped() && !is_settled()) warnings_.emplace("logs nothing for an epoch in which NVML does not answer");
    schedule(std::nullopt);
    return epoch_ ? std::exchange(epoch_, nullptr)->metrics() : Metrics{};
  }

  std::set<std::string> take_warnings() {
    const Lock held = lock();
    return std::exchange(warnings_, {});
  }

 private:
  void sample(const probes::Nvml& nvml) override {
    Lock held = lock();
    const std::shared_ptr<EpochUtilization> epoch = epoch_;  // A late answer mustn't count for the next one.
    if (!epoch) return;
    schedule(Clock::now() + utilization_interval);
    held.unlock();

    // Until the job has initialised CUDA, its order is a guess.
    const bool has_new_order = cuda_order_.empty() && !(cuda_order_ = probes::cuda_devices()).empty();
    if (gpus_.empty() || has_new_order) choose_gpus(nvml);
    const EpochUtilization::Sample readings = read(nvml);

    held.lock();
    is_late_ = false;
    if (has_new_order) epoch->forget_samples();
    epoch->add(readings);
  }

  void fail(const std::string& reason) override { warn("logs nothing: " + reason); }

  void warn(std::string sentence) {
    const Lock held = lock();
    warnings_.insert(std::move(sentence));
  }

  void choose_gpus(const probes::Nvml& nvml) {
    gpus_ = probes::choose_gpus(nvml, choice_, cuda_order_);
    if (gpus_.empty()) throw probes::NvmlError(why_no_gpu(choice_));
    if (gpus_.size() > 1 && !choice_.devices && !choice_.visible) {
      warn("averages all " + std::to_string(gpus_.size()) + " GPUs; set `devices` or CUDA_VISIBLE_DEVICES to choose");
    }
  }

  EpochUtilization::Sample read(const probes::Nvml& nvml) {
    EpochUtilization::Sample readings;
    for (const auto& [name, gpu] : gpus_) {
      readings.push_back({.gpu = name, .percent = std::nullopt});
      if (!gpu) {
        warn("has no utilisation for GPU " + name + ": NVML cannot find that GPU");
      } else if (const auto reading = nvml.read(*gpu, log::Gauge::gpu_utilization); reading.is_known()) {
        readings.back().percent = static_cast<double>(reading.value);
      } else {
        warn("has no utilisation for GPU " + name + ": " + nvml.explain(*gpu, reading.status));
      }
    }
    return readings;
  }

  const probes::GpuChoice choice_;

  // The thread's own.
  std::vector<probes::NamedGpu> gpus_;
  std::vector<probes::GpuUuid> cuda_order_;

  // Under the lock.
  std::shared_ptr<EpochUtilization> epoch_;  ///< Null between epochs.
  std::set<std::string> warnings_;
  bool is_late_ = false;
};

UtilizationMeter::UtilizationMeter(Devices devices) : devices_(std::move(devices)) {
  for (const std::string& name : devices_.value_or(std::vector<std::string>{})) {
    if (!probes::is_gpu_name(name)) {
      throw std::invalid_argument("devices must be indices from 0, or UUIDs that start with GPU- or MIG-, not '" +
                                  name + "'");
    }
  }
}

UtilizationMeter::Sampler* UtilizationMeter::sampler() {
  if (sampler_ && sampler_->is_inherited()) sampler_.reset();
  return sampler_.get();
}

void UtilizationMeter::begin_epoch() {
  record::contain([this] {
    if (sampler() == nullptr) {
      probes::GpuChoice choice{.devices = devices_, .visible = std::nullopt};
      if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) choice.visible = visible;
      auto started = std::make_shared<Sampler>(std::move(choice));
      started->start("stepwatch-util");
      sampler_ = std::move(started);
    }
    sampler_->begin_epoch();
  });
}

void UtilizationMeter::end_step() {
  if (Sampler* running = sampler()) running->end_step();
}

Metrics UtilizationMeter::end_epoch() {
  Sampler* running = sampler();
  return running == nullptr ? Metrics{} : running->end_epoch();
}

void UtilizationMeter::stop() noexcept {
  record::contain([this] {
    if (Sampler* running = sampler()) running->stop();
  });
  sampler_.reset();
}

std::vector<std::string> UtilizationMeter::take_warnings() {
  std::vector<std::string> fresh;
  Sampler* running = sampler();
  if (running == nullptr) return fresh;
  for (const std::string& predicate : running->take_warnings()) {
    if (warned_.insert(predicate).second) fresh.push_back("GPUUtilizationTracker " + predicate);
  }
  return fresh;
}

}  // namespace stepwatch::callbacks
