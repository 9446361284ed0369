#include "session/session.hpp"

#include <unistd.h>

#include <cstdlib>
#include <utility>
#include <vector>

#include "base/file.hpp"
#include "base/text.hpp"
#include "log/directory.hpp"
#include "log/disk_fault.hpp"
#include "probes/gpu/device.hpp"
#include "probes/host/command_line.hpp"
#include "probes/host/placement.hpp"
#include "probes/host/process.hpp"
#include "probes/nsight/nsight.hpp"
#include "record/environment.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"
#include "session/watchdog/watchdog.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::session {
namespace {

namespace fs = std::filesystem;
using record::environment;

std::uint64_t log_size_limit() {
  constexpr std::int64_t default_mb = 1024;
  constexpr std::int64_t max_mb = std::int64_t{1} << 40U;
  const std::string text = environment("STEPWATCH_MAX_LOG_MB");
  const std::int64_t mb = text.empty() ? default_mb : parse_integer(text).value_or(-1);
  if (mb < 0) {
    throw Error("STEPWATCH_MAX_LOG_MB is " + in_quotes(text) + "; give a whole number of megabytes");
  }
  return static_cast<std::uint64_t>(std::min(mb, max_mb)) << 20U;
}

/// Throws Error, before a directory is claimed for a run that couldn't begin.
void check_variables() {
  static_cast<void>(log_size_limit());
  static_cast<void>(probes::nsight_request());
  static_cast<void>(hang_settings());
}

std::string id_or_slurm_job(std::string_view run_id) {
  return run_id.empty() ? environment("SLURM_JOB_ID") : std::string{run_id};
}

/// Ranks that start by themselves, without an id, share only what a second launch of the job would share too.
/// So each also takes a slot, which that launch would find taken.
fs::path claim_for_process(const fs::path& directory, std::string_view run_id) {
  if (directory.empty() || !id_or_slurm_job(run_id).empty()) return claim_for_launcher(directory, run_id);
  const probes::Placement placement = probes::placement_from(environment);
  std::vector ids{probes::process_token(::getpid())};
  if (placement.world_size > 1) {
    ids = {"ranks-" + std::to_string(placement.world_size) + "-" + environment("TORCHELASTIC_RUN_ID"),
           probes::process_token(::getppid())};  // Lightning's rank 0 starts alone, then launches the others.
  }
  log::claim_directory(directory, ids);
  log::claim_slot(directory, "rank" + std::to_string(placement.rank) + "-" + std::to_string(placement.restart));
  return directory;
}

void open_log(const fs::path& run, std::int64_t origin_ns) {
  const probes::Placement placement = probes::placement_from(environment);
  log::Properties properties = probes::process_properties(origin_ns);
  properties[log::key::command] = probes::own_command_text();
  properties[log::key::rank] = std::to_string(placement.rank);
  properties[log::key::world_size] = std::to_string(placement.world_size);
  properties[log::key::local_size] = std::to_string(placement.local_size);
  record::open({.log_path = log::new_log_path(run, probes::host_name() + "-" + std::to_string(::getpid())),
                .origin_ns = origin_ns,
                .size_limit = log_size_limit(),
                .properties = std::move(properties),
                .observer = probes::nsight_observer(probes::nsight_request())});
  record_flops();
  record::contain([&] { start_watchdog({run, origin_ns, placement, hang_settings()}); });
  // exit() destroys nothing that is on the stack.
  [[maybe_unused]] static const int registered =
      std::atexit([] { record::contain([] { stop(log::Status::finished); }); });
}

}  // namespace

bool is_disabled() {
  const std::string value = environment("STEPWATCH_DISABLE");
  return !value.empty() && value != "0";
}

fs::path launcher_run() { return environment(run_variable); }

fs::path claim_for_launcher(const fs::path& directory, std::string_view run_id) {
  check_variables();  // Better one error now than a warning from every rank.
  const std::string id = id_or_slurm_job(run_id);
  if (directory.empty()) return log::claim_default_directory(id);
  log::claim_directory(directory, std::vector{id.empty() ? unique_token() : id});
  return directory;
}

fs::path start(const fs::path& directory, std::string_view run_id) {
  if (record::is_open()) throw Error("this process is being recorded already; stop that recording first");
  if (const fs::path run = launcher_run(); !run.empty()) {
    record::contain([&] { join(run); });  // The job didn't choose this directory, and mustn't fail over it.
    return run;
  }
  check_variables();
  try {
    const fs::path run = fs::absolute(claim_for_process(directory, run_id));
    open_log(run, record::monotonic_ns());
    return run;
  } catch (const log::DiskFault& fault) {
    record::warn_once(warning_for(fault));
    return {};
  }
}

void stop(log::Status status, std::string_view detail) {
  stop_watchdog();
  probes::release_device();
  record::close(status, detail);
}

void open_launcher_log(const fs::path& run, std::span<char* const> command) {
  const std::int64_t origin_ns = probes::process_start_ns();
  log::Properties properties = probes::process_properties(origin_ns);
  properties[log::key::role] = log::launcher_role;
  properties[log::key::command] = probes::command_text({command.begin(), command.end()});
  record::open({.log_path = log::new_log_path(run, "launcher-" + probes::host_name()),
                .origin_ns = origin_ns,
                .size_limit = log_size_limit(),
                .properties = std::move(properties),
                .prepare_ring = false});
}

void join(const fs::path& run) {
  std::error_code ignored;
  fs::create_directories(run, ignored);  // On a host that doesn't share the launcher's disk.
  open_log(run, probes::process_start_ns());
}

}  // namespace stepwatch::session
