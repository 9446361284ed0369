// The CUDA driver, if the job has loaded it. We never load or initialise it, and never make or retain a context.
#pragma once

#include <vector>

#include "probes/gpu/gpu_sampler.hpp"

// NVIDIA's names for the handles, so that one build needs none of its headers.
// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st;
struct CUevent_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace stepwatch::probes {

/// The functions that we call. tests/drivers checks these declarations against cuda.h.
struct Cuda {
  using Context = CUctx_st*;
  using Event = CUevent_st*;
  using Stream = CUstream_st*;

  static constexpr int success = 0;
  static constexpr int not_ready = 600;
  static constexpr int not_capturing = 0;
  static constexpr int relaxed_capture_mode = 2;

  int (*get_context)(Context*);
  int (*set_context)(Context);
  int (*get_device)(int*);
  int (*get_uuid)(GpuUuid*, int device);
  int (*synchronize)();
  int (*is_capturing)(Stream, int* status);
  int (*exchange_capture_mode)(int*);
  int (*create_event)(Event*, unsigned flags);
  int (*record_event)(Event, Stream);
  int (*query_event)(Event);
  int (*elapsed_ms)(float*, Event from, Event to);
  int (*start_profiler)();
  int (*stop_profiler)();
  int (*count_devices)(int*);
  int (*device_at)(int* device, int ordinal);

  /// The calling thread's, or null.
  [[nodiscard]] Context context() const {
    Context current = nullptr;
    return get_context(&current) == success ? current : nullptr;
  }
  /// Also true where asking fails, as it does for the default stream while another one captures.
  [[nodiscard]] bool captures(Stream stream) const {
    int status = not_capturing;
    return is_capturing(stream, &status) != success || status != not_capturing;
  }
};

/// Makes one of the job's contexts current on this thread for a while. Null leaves the thread's own.
class ContextSwitch {
 public:
  ContextSwitch(const Cuda& cuda, Cuda::Context context) : cuda_(&cuda) {
    if (context == nullptr) return;
    own_ = cuda.context();
    cuda.set_context(context);
  }
  ContextSwitch(const ContextSwitch&) = delete;
  ContextSwitch& operator=(const ContextSwitch&) = delete;
  ~ContextSwitch() {
    if (own_ != nullptr) cuda_->set_context(own_);
  }

 private:
  const Cuda* cuda_;
  Cuda::Context own_ = nullptr;
};

/// Null if the job hasn't loaded the driver, and in a child that was forked from a process that had.
/// Without a driver it searches again, which takes microseconds.
const Cuda* cuda() noexcept;

/// The job's devices, in CUDA's order. Empty unless the job has initialised the driver.
std::vector<GpuUuid> cuda_devices();

// Each of these does nothing, and returns false, unless the calling thread has a context.

/// Waits for all the work of that context. While `stream` is being captured it doesn't: that would wreck the graph.
bool synchronize_device(Cuda::Stream stream = nullptr) noexcept;
/// The range that `nsys profile --capture-range=cudaProfilerApi` records. Repeats are harmless.
bool start_cuda_profiler() noexcept;
bool stop_cuda_profiler() noexcept;

}  // namespace stepwatch::probes
