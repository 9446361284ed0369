// What the host can give to one rank's loader, and what a setting takes of it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>

#include "tuner/trial.hpp"
#include "tuner/trial_meter.hpp"

namespace stepwatch::tuner {

struct Host {
  int cpus = 1;
  int ranks = 1;  ///< They share the cores and the memory.
  std::optional<double> free_bytes;
  std::optional<double> free_shared_bytes;

  [[nodiscard]] int cpus_per_rank() const;
};

/// `ranks` overrides the launcher's count of ranks on this host. `likely_ranks` serves where it gives none.
Host this_host(std::optional<int> ranks, int likely_ranks);

/// A sentence on the memory that `setting` would run out of, if any.
std::optional<std::string> memory_shortage(const Setting& setting, const MemoryFootprint& footprint, const Host& host);

/// Of this process and its loader's workers.
CpuTotals cpu_totals(std::span<const pid_t> workers);

/// How much of a batch's collating only copies, given the CPU time of a whole trial's. A collate function may also
/// compute, so this is at most what it takes to fill as much new shared memory, found by trying.
double packing_s(const Measurement& measured, double collating_s);

/// The most memory that any of these processes has to itself.
double largest_private_bytes(std::span<const pid_t> processes);

}  // namespace stepwatch::tuner
