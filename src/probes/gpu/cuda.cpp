#include "probes/gpu/cuda.hpp"

#include <pthread.h>

#include <atomic>
#include <optional>

#include "probes/gpu/shared_library.hpp"
#include "record/failure.hpp"

namespace stepwatch::probes {
namespace {

constinit std::atomic<const Cuda*> found_cuda{nullptr};
constinit std::atomic<bool> cuda_is_inherited{false};

/// Names are spelled out: some functions have a `_v2` with other arguments.
std::optional<Cuda> cuda_functions(void* library) {
  Cuda api{};
  const auto find = [library](auto& function, auto... names) { return find_function(library, function, {names...}); };
  if (find(api.get_context, "cuCtxGetCurrent") && find(api.set_context, "cuCtxSetCurrent") &&
      find(api.get_device, "cuCtxGetDevice") && find(api.get_uuid, "cuDeviceGetUuid_v2", "cuDeviceGetUuid") &&
      find(api.synchronize, "cuCtxSynchronize") && find(api.is_capturing, "cuStreamIsCapturing") &&
      find(api.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode") && find(api.create_event, "cuEventCreate") &&
      find(api.record_event, "cuEventRecord") && find(api.query_event, "cuEventQuery") &&
      find(api.elapsed_ms, "cuEventElapsedTime_v2", "cuEventElapsedTime") &&
      find(api.start_profiler, "cuProfilerStart") && find(api.stop_profiler, "cuProfilerStop") &&
      find(api.count_devices, "cuDeviceGetCount") && find(api.device_at, "cuDeviceGet")) {
    return api;
  }
  record::warn_once("the CUDA driver is older than 10.1, so the GPU is left alone; the job goes on");
  return std::nullopt;
}

const Cuda* cuda_with_context() noexcept {
  const Cuda* api = cuda();
  return api != nullptr && api->context() != nullptr ? api : nullptr;
}

}  // namespace

const Cuda* cuda() noexcept {
  if (const Cuda* api = found_cuda.load(std::memory_order_acquire)) return api;
  if (cuda_is_inherited.load()) return nullptr;
  void* library = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  static const std::optional<Cuda> api = [library] {
    ::pthread_atfork(nullptr, nullptr, [] {
      cuda_is_inherited.store(true);
      found_cuda.store(nullptr);
    });
    return cuda_functions(library);
  }();
  found_cuda.store(api ? &*api : nullptr, std::memory_order_release);
  return found_cuda.load();
}

std::vector<GpuUuid> cuda_devices() {
  const Cuda* api = cuda();
  int count = 0;
  if (api == nullptr || api->count_devices(&count) != Cuda::success) return {};
  std::vector<GpuUuid> uuids;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    if (api->device_at(&device, ordinal) != Cuda::success) return {};
    if (api->get_uuid(&uuids.emplace_back(), device) != Cuda::success) return {};
  }
  return uuids;
}

bool synchronize_device(Cuda::Stream stream) noexcept {
  const Cuda* api = cuda_with_context();
  return api != nullptr && !api->captures(stream) && api->synchronize() == Cuda::success;
}

bool start_cuda_profiler() noexcept {
  const Cuda* api = cuda_with_context();
  return api != nullptr && api->start_profiler() == Cuda::success;
}

bool stop_cuda_profiler() noexcept {
  const Cuda* api = cuda_with_context();
  return api != nullptr && api->stop_profiler() == Cuda::success;
}

}  // namespace stepwatch::probes
