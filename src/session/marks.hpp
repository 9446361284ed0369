// On which GPU, and on which of its streams, an event is timed too.
#pragma once

#include <atomic>

#include "probes/gpu/device.hpp"

namespace stepwatch::session {

/// What only the framework knows. It is asked on the thread that marks, which has a context.
struct GpuFramework {
  probes::Cuda::Stream (*current_stream)(const probes::Cuda&);
  /// The context that gets the thread's work. Null if that is the current one, as it usually is.
  probes::Cuda::Context (*working_context)(const probes::Cuda&, bool is_training);
  probes::InterpreterLock lock;
};

/// Set once the framework uses a GPU. Activities are then timed on it too.
inline constinit std::atomic<const GpuFramework*> gpu_framework{nullptr};

/// Where the model's work is queued on the GPU.
struct ComputeStream {
  probes::Cuda::Context context = nullptr;
  probes::Cuda::Stream stream = nullptr;
};

/// The calling thread's, while it is in a phase.
inline ComputeStream& compute_stream() noexcept {
  STEPWATCH_DETAIL_FAST_TLS static constinit thread_local ComputeStream stream;
  return stream;
}

/// Which stream a mark goes on.
enum class MarkOn : std::uint8_t {
  current,
  current_as_compute,  ///< Which is the compute stream from now on.
  /// FSDP launches collectives on side streams. They cost only the time for which they hold up the compute stream.
  compute,
  /// Nowhere, if the current one is a side stream. A needless event can keep the next kernel from overlapping.
  compute_if_current,
};

// Each has the thread's next event also timed on the GPU.

void mark_stream(probes::Cuda::Stream stream) noexcept;
/// If it returns true, it has recorded `lead` just before the mark.
bool mark_for(const GpuFramework& framework, MarkOn where, const record::Group* lead = nullptr) noexcept;
bool mark_for(const GpuFramework& framework, MarkOn where, const record::Group* lead,
              const std::shared_ptr<probes::ReachedTimes>& unlogged) noexcept;

[[gnu::always_inline]] inline bool mark_if_gpu_is_used(MarkOn where = MarkOn::current,
                                                       const record::Group* lead = nullptr) noexcept {
  const GpuFramework* framework = gpu_framework.load();
  return framework != nullptr && mark_for(*framework, where, lead);
}

}  // namespace stepwatch::session
