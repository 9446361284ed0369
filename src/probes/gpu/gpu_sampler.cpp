#include "probes/gpu/gpu_sampler.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>

#include "probes/gpu/nvml.hpp"
#include "record/background.hpp"
#include "record/clock.hpp"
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

/// The sampler's way into the log. Its lock is held while recording and never during a query, so closing is quick,
/// and final.
class GpuOutlet {
 public:
  explicit GpuOutlet(std::chrono::seconds silence) : silence_(silence) {}

  void set(const std::string& key, std::string_view value) {
    const std::scoped_lock lock{mutex_};
    if (is_closed_) return;
    keys_.insert(key);
    record::set_property(key, value);
  }

  void emit(log::Gauge gauge, const NvmlReading& reading) {
    const std::scoped_lock lock{mutex_};
    last_answer_ = Clock::now();
    if (is_closed_ || !reading.is_known()) return;
    record::emit_gauge(gauge, reading.value);
    if (gauge != log::Gauge::gpu_utilization) return;
    const bool is_idle = reading.value <= max_idle_utilization;
    idle_until_ns = is_idle ? record::monotonic_ns() + std::chrono::nanoseconds{silence_}.count() : 0;
  }

  /// False once closed.
  bool wait_for_next_sample() {
    std::unique_lock lock{mutex_};
    return !closed_.wait_for(lock, gpu_sample_interval, [this] { return is_closed_; });
  }

  void close(bool is_replaced) {
    if (::getpid() != owner_) return;  // A forked child has no sampler, and may see the lock held.
    const std::scoped_lock lock{mutex_};
    is_closed_ = true;
    idle_until_ns = 0;
    closed_.notify_one();
    if (is_replaced) {
      for (const std::string& key : keys_) record::set_property(key, "");
    } else if (!keys_.contains(log::key::gpu_failure)) {
      report_silence();
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  void report_silence() const {
    if (!last_answer_) {
      record::set_property(log::key::gpu_failure, "the recording ended before NVML had answered");
    } else if (Clock::now() - *last_answer_ >= silence_) {
      record::set_property(log::key::gpu_failure, "NVML stopped answering");
    }
  }

  const pid_t owner_ = ::getpid();
  const std::chrono::seconds silence_;
  std::mutex mutex_;
  std::condition_variable closed_;
  bool is_closed_ = false;
  std::set<std::string> keys_;
  std::optional<Clock::time_point> last_answer_;
};

void describe_gpu(const Nvml& nvml, const NvmlGpu& gpu, GpuOutlet& outlet) {
  const auto set_number = [&outlet](const char* key, const NvmlReading& reading) {
    if (reading.is_known()) outlet.set(key, std::to_string(reading.value));
  };
  if (!gpu.uuid.empty()) outlet.set(log::key::gpu_uuid, gpu.uuid);
  if (gpu.is_mig) outlet.set(log::key::gpu_is_mig, "1");
  if (const std::string name = nvml.name(gpu); !name.empty()) outlet.set(log::key::gpu_name, name);
  set_number(log::key::gpu_memory_total_kib, nvml.memory_total_kib(gpu));
  set_number(log::key::gpu_max_sm_clock_mhz, nvml.max_sm_clock_mhz(gpu));
  set_number(log::key::gpu_power_limit_mw, nvml.power_limit_mw(gpu));
  set_number(log::key::gpu_default_power_limit_mw, nvml.default_power_limit_mw(gpu));
}

std::string unsampled_key(log::Gauge gauge) { return std::string{log::key::unsampled_prefix}.append(name_of(gauge)); }

/// Throws NvmlError.
void sample_gpu(const GpuUuid& uuid, GpuOutlet& outlet) {
  const Nvml nvml;
  const NvmlGpu gpu = nvml.require(uuid);
  describe_gpu(nvml, gpu, outlet);

  // A gauge is called unsampled only while it has no reading at all.
  enum class Field : std::uint8_t { untried, missing, read };
  std::array<Field, nvml_gauge_count> fields{};
  do {
    for (std::size_t index = 0; index < fields.size(); ++index) {
      const auto gauge = static_cast<log::Gauge>(index);
      const NvmlReading reading = nvml.read(gpu, gauge);
      if (reading.status == NvmlApi::gpu_is_lost) throw NvmlError(nvml.explain(gpu, reading.status));
      if (reading.is_known()) {
        if (std::exchange(fields[index], Field::read) == Field::missing) outlet.set(unsampled_key(gauge), "");
      } else if (fields[index] == Field::untried) {
        fields[index] = Field::missing;
        outlet.set(unsampled_key(gauge), nvml.explain(gpu, reading.status));
      }
      outlet.emit(gauge, reading);
    }
  } while (outlet.wait_for_next_sample());
}

/// No lock guards it, so a fork can't catch one held.
constinit std::atomic<std::shared_ptr<GpuOutlet>*> current_outlet{nullptr};

void replace_outlet(std::shared_ptr<GpuOutlet>* next) {
  const std::unique_ptr<std::shared_ptr<GpuOutlet>> previous{current_outlet.exchange(next)};
  if (previous) (*previous)->close(next != nullptr);
}

}  // namespace

void watch_gpu(const GpuUuid& uuid, std::chrono::seconds silence) {
  record::contain([&] {
    const auto outlet = std::make_shared<GpuOutlet>(silence);
    replace_outlet(new std::shared_ptr<GpuOutlet>{outlet});
    outlet->set(log::key::gpu_uuid, "GPU-" + uuid_text(uuid));
    record::run_in_background("stepwatch-gpu", [uuid, outlet] {
      try {
        sample_gpu(uuid, *outlet);
      } catch (const NvmlError& error) {
        outlet->set(log::key::gpu_failure, error.what());
      }
    });
  });
}

bool is_gpu_idle() noexcept { return record::monotonic_ns() < idle_until_ns; }

void stop_watching_gpu() noexcept {
  record::contain([] { replace_outlet(nullptr); });
}

}  // namespace stepwatch::probes
