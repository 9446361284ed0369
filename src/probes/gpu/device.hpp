// The process's own GPU: the one whose context is current where the training thread's phases begin and end.
#pragma once

#include "probes/gpu/cuda.hpp"
#include "probes/gpu/device_marks.hpp"

namespace stepwatch::probes {

/// Null unless something is being recorded, and the calling thread has a context.
const Cuda* driver_for_marks() noexcept;

/// Has the thread's next event also timed on the GPU. The first mark starts the sampling of that GPU.
/// False, with nothing recorded, on another GPU and during a graph's capture.
bool mark_device(const Cuda& cuda, const MarkRequest& request) noexcept;

/// It makes no call of the driver. Nothing if the process has no GPU.
std::optional<MarkProgress> device_progress();

/// Before the log closes.
void release_device() noexcept;

}  // namespace stepwatch::probes
