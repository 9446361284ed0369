#include "probes/host/placement.hpp"

#include <array>

#include "base/text.hpp"
#include "log/properties.hpp"

namespace stepwatch::probes {
namespace {

struct Launcher {
  const char* rank;
  const char* world_size;
  const char* local_size;
};

// Innermost first: under `srun torchrun`, all the ranks of a node share one SLURM_PROCID.
constexpr std::array<Launcher, 5> launchers{{
    {.rank = "RANK", .world_size = "WORLD_SIZE", .local_size = "LOCAL_WORLD_SIZE"},
    // Lightning sets no RANK. On several nodes, torch.distributed corrects this once it is up.
    {.rank = "LOCAL_RANK", .world_size = "WORLD_SIZE", .local_size = "LOCAL_WORLD_SIZE"},
    {.rank = "OMPI_COMM_WORLD_RANK", .world_size = "OMPI_COMM_WORLD_SIZE", .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {.rank = "PMI_RANK", .world_size = "PMI_SIZE", .local_size = "MPI_LOCALNRANKS"},
    // The step's size, not SLURM_NTASKS: a batch script's own process has that too, and is no rank of many.
    {.rank = "SLURM_PROCID", .world_size = "SLURM_STEP_NUM_TASKS", .local_size = "SLURM_NTASKS_PER_NODE"},
}};

}  // namespace

Placement placement_from(const Environment& environment) {
  const auto number = [&](const char* name) { return parse_integer(environment(name)); };
  const std::int64_t restart = number("TORCHELASTIC_RESTART_COUNT").value_or(number("SLURM_RESTART_COUNT").value_or(0));
  for (const Launcher& launcher : launchers) {
    const auto rank = number(launcher.rank);
    const auto world_size = number(launcher.world_size);
    if (!rank || !world_size || *rank < 0 || *rank >= *world_size) continue;
    return {.rank = *rank,
            .world_size = *world_size,
            .local_size = number(launcher.local_size).value_or(1),
            .restart = restart};
  }
  return {.restart = restart};
}

}  // namespace stepwatch::probes
