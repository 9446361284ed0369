#include "compat/callbacks/utilization.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <set>
#include <stdexcept>
#include <utility>

#include "compat/callbacks/epoch_utilization.hpp"
#include "probes/gpu/cuda.hpp"
#include "probes/gpu/visible_gpus.hpp"
#include "record/background.hpp"

namespace stepwatch::callbacks {
namespace {

// NVML averages over 1/6 to 1 s, so at this rate little of an epoch goes unseen.
constexpr std::chrono::milliseconds utilization_interval{250};
// How long a short epoch's end waits for its only sample. That takes milliseconds, unless NVML is still starting.
constexpr std::chrono::seconds utilization_patience{1};

const char* why_no_gpu(const probes::GpuChoice& choice) {
  if (choice.devices) return "`devices` is empty";
  return choice.visible ? "CUDA_VISIBLE_DEVICES names no GPU of this machine" : "this machine has no NVIDIA GPU";
}

}  // namespace

/// What the job and the thread share. The lock is never held during a query.
class UtilizationMeter::Sampler {
 public:
  explicit Sampler(probes::GpuChoice choice) : choice_(std::move(choice)) {}

  [[nodiscard]] bool is_inherited() const { return ::getpid() != owner_; }

  void begin_epoch() {
    const Lock lock{mutex_};
    ++epoch_number_;
    epoch_ = {};
    sample_at(Clock::now() + utilization_interval);
  }

  void end_step() {
    const Lock lock{mutex_};
    if (!next_sample_) return;
    if (!epoch_.has_steps() && !epoch_.has_samples()) sample_at(Clock::now());  // In case the epoch is short.
    epoch_.end_step();
  }

  Metrics end_epoch() {
    Lock lock{mutex_};
    const auto is_settled = [this] { return is_over_ || !epoch_.has_steps() || epoch_.has_samples(); };
    if (!is_late_) is_late_ = !changed_.wait_for(lock, utilization_patience, is_settled);
    if (!is_settled()) warnings_.emplace("logs nothing for an epoch in which NVML does not answer");
    ++epoch_number_;
    next_sample_.reset();
    return std::exchange(epoch_, {}).metrics();
  }

  void stop() {
    const Lock lock{mutex_};
    is_over_ = true;
    changed_.notify_all();
  }

  std::set<std::string> take_warnings() {
    const Lock lock{mutex_};
    return std::exchange(warnings_, {});
  }

  void run() {
    try {
      sample_until_stopped();
    } catch (const probes::NvmlError& error) {
      warn(std::string{"logs nothing: "} + error.what());
    }
    stop();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  void sample_at(Clock::time_point time) {
    next_sample_ = time;
    changed_.notify_all();
  }

  void warn(std::string sentence) {
    const Lock lock{mutex_};
    warnings_.insert(std::move(sentence));
  }

  /// The number of the epoch that wants it, or nothing once stopped.
  std::optional<std::uint64_t> wait_for_next_sample() {
    Lock lock{mutex_};
    while (!is_over_) {
      if (!next_sample_) {
        changed_.wait(lock);
      } else if (const Clock::time_point due = *next_sample_; Clock::now() < due) {
        changed_.wait_until(lock, due);
      } else {
        next_sample_ = Clock::now() + utilization_interval;
        return epoch_number_;
      }
    }
    return std::nullopt;
  }

  void sample_until_stopped() {
    const probes::Nvml nvml;
    std::vector<probes::NamedGpu> gpus;
    std::vector<probes::GpuUuid> cuda_order;
    while (const std::optional<std::uint64_t> number = wait_for_next_sample()) {
      // Until the job has initialised CUDA, its order is a guess.
      const bool is_news = cuda_order.empty() && !(cuda_order = probes::cuda_devices()).empty();
      if (gpus.empty() || is_news) gpus = choose(nvml, cuda_order);
      const EpochUtilization::Sample sample = read(nvml, gpus);

      const Lock lock{mutex_};
      is_late_ = false;
      if (is_news) epoch_.forget_samples();
      if (*number == epoch_number_) epoch_.add(sample);
      changed_.notify_all();
    }
  }

  std::vector<probes::NamedGpu> choose(const probes::Nvml& nvml, const std::vector<probes::GpuUuid>& cuda_order) {
    std::vector<probes::NamedGpu> gpus = probes::choose_gpus(nvml, choice_, cuda_order);
    if (gpus.empty()) throw probes::NvmlError(why_no_gpu(choice_));
    if (gpus.size() > 1 && !choice_.devices && !choice_.visible) {
      warn("averages all " + std::to_string(gpus.size()) + " GPUs; set `devices` or CUDA_VISIBLE_DEVICES to choose");
    }
    return gpus;
  }

  EpochUtilization::Sample read(const probes::Nvml& nvml, const std::vector<probes::NamedGpu>& gpus) {
    EpochUtilization::Sample sample;
    for (const auto& [name, gpu] : gpus) {
      sample.push_back({.gpu = name, .percent = std::nullopt});
      if (!gpu) {
        warn("has no utilisation for GPU " + name + ": NVML cannot find that GPU");
      } else if (const auto reading = nvml.read(*gpu, log::Gauge::gpu_utilization); reading.is_known()) {
        sample.back().percent = static_cast<double>(reading.value);
      } else {
        warn("has no utilisation for GPU " + name + ": " + nvml.explain(*gpu, reading.status));
      }
    }
    return sample;
  }

  const pid_t owner_ = ::getpid();
  const probes::GpuChoice choice_;

  std::mutex mutex_;
  std::condition_variable changed_;
  EpochUtilization epoch_;
  std::uint64_t epoch_number_ = 0;
  std::optional<Clock::time_point> next_sample_;  ///< Empty between epochs.
  std::set<std::string> warnings_;
  bool is_late_ = false;
  bool is_over_ = false;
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
      record::run_in_background("stepwatch-util", [started] { started->run(); });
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
  if (running == nullptr) return {};
  Metrics metrics = running->end_epoch();
  for (const std::string& predicate : running->take_warnings()) {
    std::string warning = "GPUUtilizationTracker " + predicate;
    if (std::ranges::find(warnings_, warning) == warnings_.end()) warnings_.push_back(std::move(warning));
  }
  return metrics;
}

void UtilizationMeter::stop() noexcept {
  record::contain([this] {
    if (Sampler* running = sampler()) running->stop();
  });
  sampler_.reset();
}

std::vector<std::string> UtilizationMeter::take_warnings() {
  const auto taken = static_cast<std::ptrdiff_t>(std::exchange(warnings_taken_, warnings_.size()));
  return {warnings_.begin() + taken, warnings_.end()};
}

}  // namespace stepwatch::callbacks
