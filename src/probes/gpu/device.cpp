#include "probes/gpu/device.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <utility>

#include "record/clock.hpp"
#include "record/environment.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"

namespace stepwatch::probes {
namespace {

// A job may touch one GPU before it chooses its own. Another context takes over once it leads by this many marks.
constexpr int lead_to_take_over = 16;
constexpr std::chrono::milliseconds patience_for_last_marks{100};
constexpr std::int64_t driver_search_interval_ns = 100'000'000;

class OwnDevice {
 public:
  /// Null if marks in that context aren't wanted.
  std::shared_ptr<DeviceMarks> marks_for(const Cuda& cuda, Cuda::Context context, bool is_training) {
    const std::scoped_lock lock{mutex_};
    if (is_training) rival_lead_ = context == context_ ? std::max(rival_lead_ - 1, 0) : rival_lead_ + 1;
    if (context_ == nullptr || rival_lead_ >= lead_to_take_over) adopt(cuda, context);
    return context == context_ ? marks_ : nullptr;
  }

  std::optional<MarkProgress> progress() {
    const std::scoped_lock lock{mutex_};
    if (context_ == nullptr) return std::nullopt;
    return marks_ ? marks_->progress() : MarkProgress{};
  }

  void release() {
    const std::scoped_lock lock{mutex_};
    stop_marks(patience_for_last_marks);
    stop_watching_gpu();
    context_ = nullptr;
  }

 private:
  void adopt(const Cuda& cuda, Cuda::Context context) {
    stop_marks({});  // A step is waiting.
    context_ = context;
    rival_lead_ = 0;
    if (record::environment("STEPWATCH_DEVICE_TIME") != "0") marks_ = DeviceMarks::start(cuda, context);
    int device = 0;
    GpuUuid uuid{};
    if (cuda.get_device(&device) == Cuda::success && cuda.get_uuid(&uuid, device) == Cuda::success) watch_gpu(uuid);
  }

  void stop_marks(std::chrono::milliseconds patience) {
    if (const auto marks = std::exchange(marks_, nullptr)) marks->stop(patience);
  }

  std::mutex mutex_;
  Cuda::Context context_ = nullptr;
  std::shared_ptr<DeviceMarks> marks_;
  int rival_lead_ = 0;
};

/// A forked child has this object's memory, but not its thread.
constinit std::atomic<pid_t> device_owner{0};

OwnDevice& own_device() {
  static OwnDevice* const device = [] {
    device_owner.store(::getpid());
    std::atexit(release_device);  // Registered after the driver's own handlers, so it runs before them.
    return new OwnDevice;
  }();
  return *device;
}

const Cuda* loaded_driver() {
  static constinit std::atomic<std::int64_t> next_search_ns{0};
  if (const std::int64_t next_ns = next_search_ns.load(std::memory_order_relaxed);
      next_ns != 0 && record::monotonic_ns() < next_ns) {
    return nullptr;
  }
  const Cuda* api = cuda();
  next_search_ns.store(api != nullptr ? 0 : record::monotonic_ns() + driver_search_interval_ns,
                       std::memory_order_relaxed);
  return api;
}

}  // namespace

const Cuda* driver_for_marks() noexcept {
  const Cuda* api = record::is_open() ? loaded_driver() : nullptr;
  return api != nullptr && api->context() != nullptr ? api : nullptr;
}

bool mark_device(const Cuda& cuda, const MarkRequest& request) noexcept {
  if (cuda.captures(request.stream)) return false;  // The event would become part of the graph.
  bool is_marked = false;
  record::contain([&] {
    const auto marks = own_device().marks_for(cuda, cuda.context(), request.is_training);
    is_marked = marks && marks->add(request);
  });
  return is_marked;
}

std::optional<MarkProgress> device_progress() {
  return device_owner.load() == ::getpid() ? own_device().progress() : std::nullopt;
}

void release_device() noexcept {
  if (device_owner.load() == ::getpid()) record::contain([] { own_device().release(); });
}

}  // namespace stepwatch::probes
