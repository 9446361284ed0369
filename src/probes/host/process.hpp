// What the kernel knows about this process and its machine.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "log/properties.hpp"
#include "probes/host/polled_file.hpp"

namespace stepwatch::probes {

std::string host_name();

/// What follows the name in /proc/PID/stat, from the state on. Empty if there is no such process.
std::string stat_fields(const std::string& process);

/// As `ps` shows it, or '?' if there is no such process or thread.
char process_state(pid_t pid);
/// Whether the thread, of this process or another, neither runs nor waits for a core.
bool is_asleep(pid_t thread);

/// The same, for a thread that is asked about again and again.
class SleepProbe {
 public:
  bool is_asleep(pid_t thread);

 private:
  pid_t thread_ = 0;
  PolledFile stat_;
};

/// When this process began, on the monotonic clock, to within 10 ms. Now, if /proc doesn't say.
std::int64_t process_start_ns();

/// Text that names one process, and no other on any host before or since.
std::string process_token(pid_t pid);

/// Cores that this process may really use, given its affinity and its cgroup's quota. At least one.
int usable_cpus();

/// The properties that every log starts with, for one whose time zero is `origin_ns` on the monotonic clock.
log::Properties process_properties(std::int64_t origin_ns);

}  // namespace stepwatch::probes
