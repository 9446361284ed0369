#pragma once

#include <cstdint>
#include <optional>

namespace stepwatch::probes {

/// An NVTX range that lasts as long as the object. Ranges may end in any order, and on any thread.
///
/// A profiler's threads don't survive a fork. So a forked child ends none of its parent's ranges, and starts none
/// unless it is recorded in its own right, which a loader's worker never is.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) noexcept;
  ~NvtxRange();
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;

 private:
  std::optional<std::uint64_t> id_;
  unsigned generation_;  ///< Of the process that started it.
};

}  // namespace stepwatch::probes
