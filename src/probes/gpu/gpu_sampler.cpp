#include "probes/gpu/gpu_sampler.hpp"

#include <atomic>
#include <set>
#include <utility>

#include "probes/gpu/nvml_thread.hpp"
#include "record/clock.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"

namespace stepwatch::probes {
namespace {

// NVML averages utilisation over 1/6 to 1 s, so sampling faster would add little.
constexpr std::chrono::milliseconds gpu_sample_interval{500};

constexpr std::size_t nvml_gauge_count = log::index_of(log::Gauge::gpu_clock_reasons) + 1;

/// A display, or another process's monitor, takes a few percent.
constexpr std::uint64_t max_idle_utilization = 10;
/// Until when the latest reading stands for an idle GPU.
constinit std::atomic<std::int64_t> idle_until_ns{0};

std::string unsampled_key(log::Gauge gauge) { return std::string{log::key::unsampled_prefix}.append(name_of(gauge)); }

/// It records under the lock, and only until it is stopped, so a late answer can't reach the next recording.
class GaugeSampler final : public NvmlThread {
 public:
  GaugeSampler(const GpuUuid& uuid, std::chrono::seconds silence) : uuid_(uuid), silence_(silence) {}

  void open() {
    set(log::key::gpu_uuid, "GPU-" + uuid_text(uuid_));
    sample_after({});
    start("stepwatch-gpu");
  }

  void close(bool is_replaced) {
    stop();
    const Lock held = lock();
    idle_until_ns = 0;
    if (is_replaced) {
      for (const std::string& key : keys_) record::set_property(key, "");
    } else if (!keys_.contains(log::key::gpu_failure) && (!last_answer_ || Clock::now() - *last_answer_ >= silence_)) {
      record::set_property(log::key::gpu_failure,
                           last_answer_ ? "NVML stopped answering" : "the recording ended before NVML had answered");
    }
  }

 private:
  /// A gauge is called unsampled only while it has no reading at all.
  enum class Field : std::uint8_t { untried, missing, read };

  void sample(const Nvml& nvml) override {
    if (gpu_.device == nullptr) find_gpu(nvml);
    for (std::size_t index = 0; index < fields_.size(); ++index) {
      const auto gauge = static_cast<log::Gauge>(index);
      const NvmlReading reading = nvml.read(gpu_, gauge);
      if (reading.status == NvmlApi::gpu_is_lost) throw NvmlError(nvml.explain(gpu_, reading.status));
      if (reading.is_known()) {
        if (std::exchange(fields_[index], Field::read) == Field::missing) set(unsampled_key(gauge), "");
      } else if (fields_[index] == Field::untried) {
        fields_[index] = Field::missing;
        set(unsampled_key(gauge), nvml.explain(gpu_, reading.status));
      }
      emit(gauge, reading);
    }
    sample_after(gpu_sample_interval);
  }

  void fail(const std::string& reason) override { set(log::key::gpu_failure, reason); }

  void sample_after(Clock::duration delay) {
    const Lock held = lock();
    schedule(Clock::now() + delay);
  }

  void find_gpu(const Nvml& nvml) {
    gpu_ = nvml.require(uuid_);
    const auto set_number = [this](const char* key, const NvmlReading& reading) {
      if (reading.is_known()) set(key, std::to_string(reading.value));
    };
    if (!gpu_.uuid.empty()) set(log::key::gpu_uuid, gpu_.uuid);
    if (gpu_.is_mig) set(log::key::gpu_is_mig, "1");
    if (const std::string name = nvml.name(gpu_); !name.empty()) set(log::key::gpu_name, name);
    set_number(log::key::gpu_memory_total_kib, nvml.memory_total_kib(gpu_));
    set_number(log::key::gpu_max_sm_clock_mhz, nvml.max_sm_clock_mhz(gpu_));
    set_number(log::key::gpu_power_limit_mw, nvml.power_limit_mw(gpu_));
    set_number(log::key::gpu_default_power_limit_mw, nvml.default_power_limit_mw(gpu_));
  }

  void set(const std::string& key, std::string_view value) {
    const Lock held = lock();
    if (is_stopped()) return;
    keys_.insert(key);
    record::set_property(key, value);
  }

  void emit(log::Gauge gauge, const NvmlReading& reading) {
    const Lock held = lock();
    if (is_stopped()) return;
    last_answer_ = Clock::now();
    if (!reading.is_known()) return;
    record::emit_gauge(gauge, reading.value);
    if (gauge != log::Gauge::gpu_utilization) return;
    const bool is_idle = reading.value <= max_idle_utilization;
    idle_until_ns = is_idle ? record::monotonic_ns() + std::chrono::nanoseconds{silence_}.count() : 0;
  }

  const GpuUuid uuid_;
  const std::chrono::seconds silence_;

  // The thread's own.
  NvmlGpu gpu_;
  std::array<Field, nvml_gauge_count> fields_{};

  // Under the lock.
  std::set<std::string> keys_;
  std::optional<Clock::time_point> last_answer_;
};

/// No lock guards it, so a fork can't catch one held.
constinit std::atomic<std::shared_ptr<GaugeSampler>*> current_sampler{nullptr};

void replace_sampler(std::shared_ptr<GaugeSampler>* next) {
  const std::unique_ptr<std::shared_ptr<GaugeSampler>> previous{current_sampler.exchange(next)};
  if (previous && !(*previous)->is_inherited()) (*previous)->close(next != nullptr);
}

}  // namespace

void watch_gpu(const GpuUuid& uuid, std::chrono::seconds silence) {
  record::contain([&] {
    const auto sampler = std::make_shared<GaugeSampler>(uuid, silence);
    replace_sampler(new std::shared_ptr<GaugeSampler>{sampler});
    sampler->open();
  });
}

bool is_gpu_idle() noexcept { return record::monotonic_ns() < idle_until_ns; }

void stop_watching_gpu() noexcept {
  record::contain([] { replace_sampler(nullptr); });
}

}  // namespace stepwatch::probes
