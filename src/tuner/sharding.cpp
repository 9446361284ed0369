#include "tuner/sharding.hpp"

#include <algorithm>
#include <span>

#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {
namespace {

std::size_t samples_in(const StreamReading& reading) {
  std::size_t samples = 0;
  for (const auto& stream : reading.digests) samples += stream.size();
  return samples;
}

bool are_streams_equal(const StreamReading& of_two) {
  const auto& second = of_two.digests.at(1);
  const auto first = std::span{of_two.digests[0]}.first(std::min(of_two.digests[0].size(), second.size()));
  // Streams of one constant sample are equal whether they are sharded or not.
  const bool varies = std::ranges::adjacent_find(first, std::not_equal_to{}) != first.end();
  return varies && std::equal(first.begin(), first.end(), second.begin());
}

}  // namespace

Sharding detect_sharding(const StreamReader& read) {
  constexpr std::size_t min_of_two = 2 * threshold::min_compared_samples;
  const StreamReading alike = read(2, true, min_of_two);
  if (alike.reached_end) {
    // Counting settles it: one worker alone gives half as many.
    const std::size_t together = samples_in(alike);
    const StreamReading alone = read(1, false, std::max(together, threshold::min_compared_samples));
    const auto of_one = static_cast<double>(samples_in(alone));
    const bool is_doubled =
        alone.reached_end && of_one > 0 && static_cast<double>(together) >= threshold::doubled_samples * of_one;
    return is_doubled ? Sharding::duplicated : Sharding::sharded;
  }
  if (!are_streams_equal(alike)) return Sharding::sharded;
  return are_streams_equal(read(2, false, min_of_two)) ? Sharding::duplicated : Sharding::reshuffled;
}

}  // namespace stepwatch::tuner
