#include "probes/host/host_sampler.hpp"

#include <unistd.h>

#include <utility>

#include "probes/host/cgroup.hpp"
#include "probes/host/memory.hpp"
#include "probes/host/proc_text.hpp"
#include "probes/python/workers.hpp"
#include "record/clock.hpp"

namespace stepwatch::probes {
namespace {

/// The kernel walks all of a process's pages to tell which are private. That takes at most one part in this many of our
/// own thread's time.
constexpr std::int64_t worker_cost_divisor = 50;

void emit_microseconds(log::Gauge gauge, std::optional<std::int64_t> ns) {
  if (ns && *ns >= 0) record::emit_gauge(gauge, static_cast<std::uint64_t>(*ns) / 1000);
}

std::string task_folder(pid_t thread) { return "/proc/self/task/" + std::to_string(thread); }

}  // namespace

HostSampler::HostSampler() {
  if (auto quota = tightest_cpu_quota(own_cgroups("cpu"))) quota_group_ = std::move(quota->group);
}

/// Workers are alike, so one stands for all.
void HostSampler::sample_worker() {
  const std::vector<pid_t> workers = current_workers();
  if (workers.empty() || record::monotonic_ns() < next_worker_ns_) return;
  const std::int64_t begin_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID).value_or(0);
  const auto own = private_memory(workers.front());
  const auto resident = resident_memory_of(workers.front());
  const std::int64_t cost_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID).value_or(0) - begin_ns;
  next_worker_ns_ = record::monotonic_ns() + (worker_cost_divisor * cost_ns);
  if (!own || !resident) return;
  record::emit_gauge(log::Gauge::worker_private_memory, static_cast<std::uint64_t>(*own) / 1024);
  record::emit_gauge(log::Gauge::worker_resident_memory, static_cast<std::uint64_t>(*resident) / 1024);
}

bool HostSampler::sample(pid_t thread) {
  sample_worker();
  const std::string_view memory = memory_.read();
  if (const auto bytes = resident_in(memory)) {
    record::emit_gauge(log::Gauge::host_memory, static_cast<std::uint64_t>(*bytes) / 1024);
  }
  if (const auto bytes = reserved_in(memory)) {
    record::emit_gauge(log::Gauge::host_reserved, static_cast<std::uint64_t>(*bytes) / 1024);
  }
  emit_microseconds(log::Gauge::process_running, read_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
  if (!quota_group_.empty()) emit_microseconds(log::Gauge::cgroup_throttled, throttled_ns(quota_group_));

  if (thread != thread_) thread_times_ = PolledFile{task_folder(thread) + "/schedstat"};
  const std::string_view times = thread_times_.read();
  const auto running_ns = integer_field(times, 0);
  const auto queued_ns = integer_field(times, 1);
  if (!running_ns || !queued_ns) {
    thread_ = 0;
    return ::access(task_folder(thread).c_str(), F_OK) == 0;
  }
  if (std::exchange(thread_, thread) == thread) {
    total_.running_ns += *running_ns - latest_.running_ns;
    total_.queued_ns += *queued_ns - latest_.queued_ns;
  }
  latest_ = {.running_ns = *running_ns, .queued_ns = *queued_ns};
  emit_microseconds(log::Gauge::thread_running, total_.running_ns);
  emit_microseconds(log::Gauge::thread_queued, total_.queued_ns);
  return true;
}

}  // namespace stepwatch::probes
