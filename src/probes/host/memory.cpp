#include "probes/host/memory.hpp"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "base/file.hpp"
#include "probes/host/cgroup.hpp"
#include "probes/host/proc_text.hpp"

namespace stepwatch::probes {
namespace {

std::optional<std::int64_t> bytes_of_kib_field(const std::string& file, std::string_view key) {
  const auto kib = keyed_field(read_text(file), key);
  return kib ? std::optional{*kib * 1024} : std::nullopt;
}

}  // namespace

std::int64_t usable_memory() {
  const std::int64_t installed = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::min(installed, tightest_memory_limit(own_cgroups("memory")).value_or(installed));
}

std::optional<std::int64_t> free_memory() {
  const auto of_host = bytes_of_kib_field("/proc/meminfo", "MemAvailable:");
  const auto of_groups = tightest_memory_room(own_cgroups("memory"));
  return of_host ? std::min(*of_host, of_groups.value_or(*of_host)) : of_groups;
}

std::optional<std::int64_t> free_shared_memory() {
  struct statvfs volume{};
  if (::statvfs("/dev/shm", &volume) != 0 || volume.f_blocks == 0) return std::nullopt;
  return static_cast<std::int64_t>(volume.f_bavail * volume.f_frsize);
}

std::optional<std::int64_t> resident_memory() { return resident_in(read_text("/proc/self/statm")); }

std::optional<std::int64_t> resident_memory_of(pid_t process) {
  return resident_in(read_text("/proc/" + std::to_string(process) + "/statm"));
}

std::optional<std::int64_t> resident_in(std::string_view statm) {
  const auto resident = integer_field(statm, 1);
  const auto of_files = integer_field(statm, 2);
  if (!resident || !of_files || *resident < *of_files) return std::nullopt;
  return (*resident - *of_files) * ::sysconf(_SC_PAGESIZE);
}

std::optional<std::int64_t> reserved_in(std::string_view statm) {
  const auto pages = integer_field(statm, 5);
  return pages ? std::optional{*pages * ::sysconf(_SC_PAGESIZE)} : std::nullopt;
}

std::optional<std::int64_t> private_memory(pid_t process) {
  return bytes_of_kib_field("/proc/" + std::to_string(process) + "/smaps_rollup", "Private_Dirty:");
}

std::optional<std::int64_t> oom_kills() { return keyed_field(read_text("/proc/vmstat"), "oom_kill"); }

}  // namespace stepwatch::probes
