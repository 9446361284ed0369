// NVTX itself: nvtx.cpp, or nvtx_missing.cpp in a build without NVIDIA's header. Use it through nvtx_range.hpp.
#pragma once

#include <cstdint>

namespace stepwatch::probes {

// Not push and pop, whose ranges must nest and stay on one thread.
std::uint64_t start_nvtx_range(const char* name) noexcept;
void end_nvtx_range(std::uint64_t id) noexcept;

}  // namespace stepwatch::probes
