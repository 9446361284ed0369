#include "probes/nsight/nvtx_range.hpp"

#include <pthread.h>

#include "probes/nsight/nvtx.hpp"
#include "record/record.hpp"

namespace stepwatch::probes {
namespace {

constinit unsigned forks_since_loading = 0;

/// At loading, because the first range may come after the fork.
[[gnu::constructor]] void count_forks() {
  ::pthread_atfork(nullptr, nullptr, [] { ++forks_since_loading; });
}

}  // namespace

NvtxRange::NvtxRange(const char* name) noexcept : generation_(forks_since_loading) {
  if (generation_ == 0 || record::is_open()) id_ = start_nvtx_range(name);
}

NvtxRange::~NvtxRange() {
  if (id_ && generation_ == forks_since_loading) end_nvtx_range(*id_);
}

}  // namespace stepwatch::probes
