#include "probes/host/cgroup.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/file.hpp"
#include "base/text.hpp"
#include "probes/host/proc_text.hpp"

namespace stepwatch::probes {
namespace {

namespace fs = std::filesystem;

struct MemoryFiles {
  const char* limit;
  const char* used;
  std::array<const char*, 2> cached_keys;  ///< In memory.stat.
};

constexpr std::array<MemoryFiles, 2> memory_files_by_version{{
    {.limit = "memory.limit_in_bytes",
     .used = "memory.usage_in_bytes",
     .cached_keys = {"total_inactive_file", "total_active_file"}},
    {.limit = "memory.max", .used = "memory.current", .cached_keys = {"inactive_file", "active_file"}},
}};

std::optional<std::int64_t> number_in(const fs::path& file) { return integer_field(read_text(file), 0); }

}  // namespace

std::vector<fs::path> cgroups_of(std::string_view membership, const fs::path& mount, std::string_view controller) {
  std::vector<fs::path> groups;
  const std::string wanted = "," + std::string{controller} + ",";
  while (!membership.empty()) {
    std::string_view line = take_until(membership, '\n');  // hierarchy:controllers:path
    take_until(line, ':');
    const std::string controllers{take_until(line, ':')};
    if (!controllers.empty() && ("," + controllers + ",").find(wanted) == std::string::npos) continue;
    groups.push_back(mount / controllers);
    for (const fs::path& part : fs::path{line}.relative_path()) groups.push_back(groups.back() / part);
  }
  return groups;
}

std::vector<fs::path> own_cgroups(std::string_view controller) {
  return cgroups_of(read_text("/proc/self/cgroup"), "/sys/fs/cgroup", controller);
}

std::optional<CpuQuota> tightest_cpu_quota(std::span<const fs::path> groups) {
  std::optional<CpuQuota> tightest;
  for (const fs::path& group : groups) {
    std::string text = read_text(group / "cpu.max");
    if (text.empty()) text = read_text(group / "cpu.cfs_quota_us") + read_text(group / "cpu.cfs_period_us");
    const auto quota = integer_field(text, 0);
    const auto period = integer_field(text, 1);
    if (!quota || !period || *quota <= 0 || *period <= 0) continue;
    const double cores = static_cast<double>(*quota) / static_cast<double>(*period);
    if (!tightest || cores < tightest->cores) tightest = {.cores = cores, .group = group};
  }
  return tightest;
}

std::optional<std::int64_t> tightest_memory_limit(std::span<const fs::path> groups) {
  std::optional<std::int64_t> tightest;
  for (const fs::path& group : groups) {
    for (const MemoryFiles& files : memory_files_by_version) {
      const auto bytes = number_in(group / files.limit);
      if (bytes && *bytes > 0) tightest = std::min(*bytes, tightest.value_or(*bytes));
    }
  }
  return tightest;
}

std::optional<std::int64_t> tightest_memory_room(std::span<const fs::path> groups) {
  std::optional<std::int64_t> tightest;
  for (const fs::path& group : groups) {
    for (const MemoryFiles& files : memory_files_by_version) {
      const auto limit = number_in(group / files.limit);
      const auto used = number_in(group / files.used);
      if (!limit || !used) continue;
      const std::string stat = read_text(group / "memory.stat");
      std::int64_t held = *used;
      for (const char* key : files.cached_keys) held -= keyed_field(stat, key).value_or(0);
      // Version 1's "no limit" is nearly the largest integer, so nothing may be added to it.
      const std::int64_t room = std::max<std::int64_t>(*limit - std::max<std::int64_t>(held, 0), 0);
      tightest = std::min(room, tightest.value_or(room));
    }
  }
  return tightest;
}

std::optional<std::int64_t> throttled_ns(const fs::path& group) {
  const std::string stat = read_text(group / "cpu.stat");
  const auto microseconds = keyed_field(stat, "throttled_usec");
  return microseconds ? std::optional{*microseconds * 1000} : keyed_field(stat, "throttled_time");
}

}  // namespace stepwatch::probes
