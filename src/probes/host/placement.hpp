// Where a process stands in its job, from the variables that launchers set.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace stepwatch::probes {

struct Placement {
  std::int64_t rank = 0;
  std::int64_t world_size = 1;
  std::int64_t local_size = 1;  ///< Ranks on this host.
  std::int64_t restart = 0;
};

/// Gives a variable's value, or empty text.
using Environment = std::function<std::string(const char*)>;

Placement placement_from(const Environment& environment);

}  // namespace stepwatch::probes
