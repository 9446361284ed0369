#include "tuner/resources.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/intervals.hpp"
#include "base/wording.hpp"
#include "probes/host/memory.hpp"
#include "probes/host/placement.hpp"
#include "probes/host/process.hpp"
#include "probes/host/wait_probe.hpp"
#include "record/environment.hpp"
#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {

int Host::cpus_per_rank() const { return std::max(cpus / ranks, 1); }

Host this_host(std::optional<int> ranks, int likely_ranks) {
  const auto launched = static_cast<int>(probes::placement_from(record::environment).local_size);
  const bool is_stated = launched > 1 || !record::environment("LOCAL_WORLD_SIZE").empty();
  return {.cpus = probes::usable_cpus(),
          .ranks = std::max(ranks.value_or(is_stated ? launched : likely_ranks), 1),
          .free_bytes = probes::free_memory(),
          .free_shared_bytes = probes::free_shared_memory()};
}

std::optional<std::string> memory_shortage(const Setting& setting, const MemoryFootprint& footprint, const Host& host) {
  if (setting.workers == 0) return std::nullopt;
  const double held = setting.queued_batches() + 2;  // A loop still holds its last batch as it takes the next.
  const double shared = host.ranks * held * footprint.shared_bytes;
  const double copies = setting.pinned ? 2 : 1;
  const double total =
      host.ranks * ((held * copies * footprint.batch_bytes) + (setting.workers * footprint.worker_bytes));
  const auto sentence = [&](std::string_view memory, double needed, double free, std::string_view remedy) {
    return fmt::format(
        "{} would run out with num_workers={}, prefetch_factor={}: that takes about {}{}, and {} is "
        "free. {}",
        memory, setting.workers, setting.prefetch, bytes_text(needed),
        host.ranks > 1 ? fmt::format(" for {} ranks", host.ranks) : "", bytes_text(free), remedy);
  };
  if (host.free_shared_bytes && shared > threshold::memory_share * *host.free_shared_bytes) {
    return sentence("Shared memory", shared, *host.free_shared_bytes,
                    "Enlarge /dev/shm (docker run --shm-size), or send smaller batches.");
  }
  if (host.free_bytes && total > threshold::memory_share * *host.free_bytes) {
    return sentence("RAM", total, *host.free_bytes, "Keep less in each worker, or send smaller batches.");
  }
  return std::nullopt;
}

CpuTotals cpu_totals(std::span<const pid_t> workers) {
  const auto use_of = [](pid_t process) { return probes::read_cpu_use(process).value_or(probes::CpuUse{}); };
  const probes::CpuUse own = use_of(::getpid());
  CpuTotals totals{.consumer_s = to_seconds(own.running_ns),
                   .queued_s = workers.empty() ? to_seconds(own.queued_ns) : 0};
  for (const pid_t worker : workers) {
    const probes::CpuUse use = use_of(worker);
    totals.workers_s += to_seconds(use.running_ns);
    totals.queued_s += to_seconds(use.queued_ns);
  }
  return totals;
}

double packing_s(const Measurement& measured, double collating_s) {
  if (collating_s <= 0 || measured.fetched == 0) return 0;
  const double bytes = measured.footprint.shared_bytes;
  constexpr double largest_sample_bytes = 16e6;
  const auto size = static_cast<std::size_t>(std::min(bytes, largest_sample_bytes));
  const double before_s = cpu_totals({}).consumer_s;
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 0;  // As it does for no bytes.
  std::memset(memory, 1, size);
  ::munmap(memory, size);
  const double copying_s = (cpu_totals({}).consumer_s - before_s) * bytes / static_cast<double>(size);
  return std::min(collating_s / static_cast<double>(measured.fetched), copying_s);
}

double largest_private_bytes(std::span<const pid_t> processes) {
  std::int64_t largest = 0;
  for (const pid_t process : processes) largest = std::max(largest, probes::private_memory(process).value_or(0));
  return static_cast<double>(largest);
}

}  // namespace stepwatch::tuner
