// What logs say about where processes ran. Where one is silent or damaged, every reader assumes the same.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "job/job.hpp"

namespace stepwatch::analysis {

/// Empty if unknown.
inline std::string_view host_of(const Timeline& timeline) { return log::text_of(timeline.properties, log::key::host); }

/// More than any job has of ranks, cores or threads, and few enough to multiply.
inline constexpr std::int64_t max_resource_count = 1 << 20;

/// A property that counts ranks, cores or threads. At least one.
inline std::int64_t count_of(const Timeline& timeline, std::string_view key) {
  return std::clamp<std::int64_t>(log::integer_of(timeline.properties, key).value_or(1), 1, max_resource_count);
}

/// A log has the number of usable cores but not which they are, so the ranks of a host are taken to share them.
inline std::int64_t cores_per_rank(const Timeline& timeline) {
  return std::max<std::int64_t>(count_of(timeline, log::key::usable_cpus) / count_of(timeline, log::key::local_size),
                                1);
}

/// With the ranks that weren't recorded.
inline std::size_t world_size_of(const Job& job) { return job.ranks.size() + job.missing_ranks.size(); }

}  // namespace stepwatch::analysis
