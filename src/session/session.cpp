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

record::Settings log_settings(const fs::path& run, std::int64_t origin_ns, const probes::Placement& placement) {
  log::Properties properties = probes::process_properties(origin_ns);
  properties[log::key::command] = probes::own_command_text();
  properties[log::key::rank] = std::to_string(placement.rank);
  properties[log::key::world_size] = std::to_string(placement.world_size);
  properties[log::key::local_size] = std::to_string(placement.local_size);
  return {.log_path = log::new_log_path(run, probes::host_name() + "-" + std::to_string(::getpid())),
          .origin_ns = origin_ns,
          .size_limit = log_size_limit(),
          .properties = std::move(properties)};
}

/// A process's second log has the same events as its first, and needs no probes of its own.
void open_log(const fs::path& run, std::int64_t origin_ns) {
  const probes::Placement placement = probes::placement_from(environment);
  record::Settings settings = log_settings(run, origin_ns, placement);
  if (record::is_open()) {
    record::open_second(settings);
    return;
  }
  settings.observer = probes::nsight_observer(probes::nsight_request());
  record::open(settings);
  record_flops();
  record::contain([&] { start_watchdog({run, origin_ns, placement, hang_settings()}); });
  // exit() destroys nothing that is on the stack.
  [[maybe_unused]] static const int registered =
      std::atexit([] { record::contain([] { stop(log::Status::finished); }); });
}

/// The job didn't choose this directory, and mustn't fail over it.
void join_launcher(const fs::path& run) try {
  if (run.empty() || record::is_open()) return;
  std::error_code ignored;
  fs::create_directories(run, ignored);  // On a host that doesn't share the launcher's disk.
  open_log(run, probes::process_start_ns());
} catch (const std::exception& error) {
  record::warn_of_loss(error.what());
}

bool is_same_run(const fs::path& one, const fs::path& other) {
  std::error_code ignored;
  return one == other || fs::equivalent(one, other, ignored);
}

/// Returns the run, or none if that is the launcher's. Throws Error.
fs::path open_own_run(const fs::path& directory, std::string_view run_id, const fs::path& launchers) {
  if (!launchers.empty() && ((directory.empty() && run_id.empty()) || is_same_run(directory, launchers))) return {};
  check_variables();
  fs::path run = fs::absolute(claim_for_process(directory, run_id));
  if (is_same_run(run, launchers)) return {};
  join_launcher(launchers);  // First, because it is the one that outlasts the other.
  open_log(run, record::monotonic_ns());
  return run;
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
  fs::path launchers = launcher_run();
  const auto only_launchers = [](const std::exception& error) {
    return std::string{error.what()} + "; only the launcher's run is recorded";
  };
  try {
    if (fs::path run = open_own_run(directory, run_id, launchers); !run.empty()) return run;
  } catch (const log::DiskFault& fault) {
    record::warn_of_loss(launchers.empty() ? warning_for(fault) : only_launchers(fault));
  } catch (const Error& error) {
    if (launchers.empty()) throw;
    record::warn_of_loss(only_launchers(error));  // A script may name the same directory in every launch.
  }
  join_launcher(launchers);
  return launchers;
}

void stop(log::Status status, std::string_view detail) {
  stop_watchdog();
  probes::release_device();
  record::close(status, detail);
}

fs::path open_launcher_log(const fs::path& run, std::span<char* const> command) {
  const std::int64_t origin_ns = probes::process_start_ns();
  log::Properties properties = probes::process_properties(origin_ns);
  properties[log::key::role] = log::launcher_role;
  properties[log::key::command] = probes::command_text({command.begin(), command.end()});
  fs::path path = log::new_log_path(run, std::string{log::launcher_log_prefix} + probes::host_name());
  record::open({.log_path = path,
                .origin_ns = origin_ns,
                .size_limit = log_size_limit(),
                .properties = std::move(properties),
                .prepare_ring = false});
  return path;
}

}  // namespace stepwatch::session
