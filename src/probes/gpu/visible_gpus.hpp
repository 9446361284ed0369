// From the names that CUDA_VISIBLE_DEVICES uses to NVML's devices.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/gpu/nvml.hpp"

namespace stepwatch::probes {

struct GpuChoice {
  /// Each is an index in CUDA's order of the whole machine, or a UUID. By default, the visible ones.
  std::optional<std::vector<std::string>> devices;
  /// The value of CUDA_VISIBLE_DEVICES, if it is set.
  std::optional<std::string> visible;
};

struct NamedGpu {
  std::string name;            ///< As it was given.
  std::optional<NvmlGpu> gpu;  ///< Empty if NVML has none of that name, or can't reach it.
};

/// Whether it has the form of an index or a UUID.
bool is_gpu_name(std::string_view name);

/// `cuda_order` is what `cuda_devices()` gives. Where it doesn't tell, CUDA's order is taken to be NVML's.
/// Throws NvmlError.
std::vector<NamedGpu> choose_gpus(const Nvml& nvml, const GpuChoice& choice, const std::vector<GpuUuid>& cuda_order);

}  // namespace stepwatch::probes
