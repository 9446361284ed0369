// The limits that control groups, of version 1 or 2, put on this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace stepwatch::probes {

/// The folders of the groups that `membership` (as in /proc/self/cgroup) names for a controller, and those above them.
std::vector<std::filesystem::path> cgroups_of(std::string_view membership, const std::filesystem::path& mount,
                                              std::string_view controller);
std::vector<std::filesystem::path> own_cgroups(std::string_view controller);

struct CpuQuota {
  double cores = 0;
  std::filesystem::path group;
};

std::optional<CpuQuota> tightest_cpu_quota(std::span<const std::filesystem::path> groups);
std::optional<std::int64_t> tightest_memory_limit(std::span<const std::filesystem::path> groups);
/// The fewest bytes that any of them has left below its limit. Cached files count as room, since they give way.
std::optional<std::int64_t> tightest_memory_room(std::span<const std::filesystem::path> groups);

/// How long the group's quota has held it back, summed over cores.
std::optional<std::int64_t> throttled_ns(const std::filesystem::path& group);

}  // namespace stepwatch::probes
