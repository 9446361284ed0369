#include "probes/nsight/nvtx.hpp"

#include <nvtx3/nvToolsExt.h>

namespace stepwatch::probes {

std::uint64_t start_nvtx_range(const char* name) noexcept { return nvtxRangeStartA(name); }
void end_nvtx_range(std::uint64_t id) noexcept { nvtxRangeEnd(id); }

}  // namespace stepwatch::probes
