// Whether the workers of an iterable dataset share its samples out, or each give all of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace stepwatch::tuner {

/// What more workers do to an iterable dataset.
enum class Sharding : std::uint8_t {
  map_style,
  sharded,
  duplicated,  ///< Each gives the same samples.
  reshuffled,  ///< Each gives the same samples if seeded alike, and the stream's end wasn't seen.
};

struct StreamReading {
  std::vector<std::vector<std::uint64_t>> digests;  ///< Of the samples that each worker gave first.
  bool reached_end = false;
};

/// Reads with one worker or two: to the end, or for a short while and at least `min_samples`.
using StreamReader = std::function<StreamReading(int workers, bool same_seed, std::size_t min_samples)>;

Sharding detect_sharding(const StreamReader& read);

}  // namespace stepwatch::tuner
