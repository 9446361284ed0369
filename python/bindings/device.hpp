// PyTorch's side of the GPU.
#pragma once

#include <nanobind/nanobind.h>

#include "probes/gpu/cuda.hpp"
#include "session/activity.hpp"
#include "session/marks.hpp"

namespace stepwatch::python {

/// The stream that this thread's work goes to: PyTorch's current one, or else the default one.
probes::Cuda::Stream current_stream(const probes::Cuda& cuda);

/// It also serves before PyTorch uses CUDA.
extern const session::GpuFramework pytorch;

/// PyTorch's function from a device to its allocator's statistics. Null until PyTorch uses CUDA.
inline PyObject* memory_stats_getter = nullptr;

/// All that was ever allocated on that device, or zero if PyTorch doesn't tell.
std::uint64_t total_allocated_kib(int device);

/// For the beginning of every activity, once there is a getter.
void record_torch_memory(session::Activity activity);

/// Null if the work is in the current context. Now and then, the training thread looks where that is.
probes::Cuda::Context working_context(const probes::Cuda& cuda, bool is_training);

}  // namespace stepwatch::python
