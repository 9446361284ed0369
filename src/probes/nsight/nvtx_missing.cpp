#include "probes/nsight/nvtx.hpp"
#include "record/failure.hpp"

namespace stepwatch::probes {

std::uint64_t start_nvtx_range(const char* /*name*/) noexcept {
  record::warn_once("this build has no NVTX, so there are no ranges; build it with -DSTEPWATCH_NVTX_HEADERS=DIR");
  return 0;
}

void end_nvtx_range(std::uint64_t /*id*/) noexcept {}

}  // namespace stepwatch::probes
