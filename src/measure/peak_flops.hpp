// What GPUs can do at best, without sparsity. docs/reference/mfu.md has the sources.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace stepwatch::analysis {

/// Whether NVML's name is that of a virtual GPU, which a hypervisor gives a share of a physical one.
bool is_vgpu(std::string_view gpu_name);

/// In FLOP/s, by NVML's name for the GPU and an index into log::dtype_names.
std::optional<double> dense_peak(std::string_view gpu_name, std::size_t dtype);

}  // namespace stepwatch::analysis
