#include "probes/host/process.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <ctime>
#include <utility>

#include "base/file.hpp"
#include "probes/host/cgroup.hpp"
#include "probes/host/memory.hpp"
#include "probes/host/proc_text.hpp"
#include "record/clock.hpp"

namespace stepwatch::probes {
namespace {

/// Clock ticks from boot to the start of the process.
std::optional<std::int64_t> start_ticks(const std::string& process) {
  constexpr std::size_t start_field = 19;
  return integer_field(stat_fields(process), start_field);
}

std::string_view fields_in(std::string_view stat) {
  const std::size_t name_end = stat.rfind(") ");  // The name may hold spaces and brackets itself.
  return name_end == std::string_view::npos ? "" : stat.substr(name_end + 2);
}

char state_in(std::string_view stat) {
  const std::string_view fields = fields_in(stat);
  return fields.empty() ? '?' : fields.front();
}

/// The process's own file would add up all its threads' times.
std::string stat_path_of(pid_t thread) {
  return "/proc/" + std::to_string(thread) + "/task/" + std::to_string(thread) + "/stat";
}

bool is_sleeping_state(char state) { return state == 'S' || state == 'D'; }

}  // namespace

std::string stat_fields(const std::string& process) {
  return std::string{fields_in(read_text("/proc/" + process + "/stat"))};
}

char process_state(pid_t pid) { return state_in(read_text(stat_path_of(pid))); }

bool is_asleep(pid_t thread) { return is_sleeping_state(process_state(thread)); }

bool SleepProbe::is_asleep(pid_t thread) {
  if (std::exchange(thread_, thread) != thread) stat_ = PolledFile{stat_path_of(thread)};
  return is_sleeping_state(state_in(stat_.read()));
}

std::string host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

std::int64_t process_start_ns() {
  const auto ticks = start_ticks("self");
  // After the file is read: a pause between the readings of the two clocks would move the start.
  const std::int64_t now_ns = record::monotonic_ns();
  if (!ticks) return now_ns;
  const std::int64_t age_ns =
      read_clock_ns(CLOCK_BOOTTIME).value_or(0) - (*ticks * (1'000'000'000 / ::sysconf(_SC_CLK_TCK)));
  return now_ns - std::max<std::int64_t>(age_ns, 0);
}

std::string process_token(pid_t pid) {
  const std::string boot = read_text("/proc/sys/kernel/random/boot_id").substr(0, 8);
  return host_name() + "-" + boot + "-" + std::to_string(pid) + "-" +
         std::to_string(start_ticks(std::to_string(pid)).value_or(0));
}

int usable_cpus() {
  cpu_set_t allowed;
  int count = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
  if (const auto quota = tightest_cpu_quota(own_cgroups("cpu"))) {
    count = static_cast<int>(std::min<double>(count, std::round(quota->cores)));
  }
  return std::max(count, 1);
}

log::Properties process_properties(std::int64_t origin_ns) {
  const std::chrono::nanoseconds unix_time = std::chrono::system_clock::now().time_since_epoch();
  const std::int64_t origin_unix_ns = unix_time.count() - (record::monotonic_ns() - origin_ns);
  return {{log::key::host, host_name()},
          {log::key::pid, std::to_string(::getpid())},
          {log::key::origin_unix_ns, std::to_string(origin_unix_ns)},
          {log::key::usable_cpus, std::to_string(usable_cpus())},
          {log::key::usable_memory_kib, std::to_string(usable_memory() / 1024)},
          {std::string{log::key::version_prefix} + "stepwatch", STEPWATCH_VERSION}};
}

}  // namespace stepwatch::probes
