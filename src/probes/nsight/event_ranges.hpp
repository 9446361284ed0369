// An NVTX range for each scope, timer and phase. One thread at a time may call it.
#pragma once

#include <cstdint>
#include <list>
#include <thread>

#include "probes/nsight/nvtx_range.hpp"

namespace stepwatch::probes {

class EventRanges {
 public:
  /// Each ignores any other event. So does `end` an end whose begin came before the recording.
  void begin(std::uint64_t word);
  void end(std::uint64_t word);

 private:
  struct Open {
    Open(std::uint64_t identity, const char* name) : key(identity), range(name) {}

    std::uint64_t key;
    std::thread::id thread = std::this_thread::get_id();
    NvtxRange range;
  };

  std::list<Open> open_;  ///< The latest first, which is also the order in which they are destroyed.
};

}  // namespace stepwatch::probes
