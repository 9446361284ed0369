#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>

#include "base/terminal.hpp"
#include "base/text.hpp"
#include "cli/bounded.hpp"
#include "cli/child.hpp"
#include "cli/closing_report.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/python_boot.hpp"
#include "diagnose/failures.hpp"
#include "log/directory.hpp"
#include "log/disk_fault.hpp"
#include "probes/nsight/nsight.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"
#include "runs/load.hpp"
#include "session/detail/schedule.hpp"
#include "session/session.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;

void pass_on_profile_steps(std::string_view text) {
  static_cast<void>(log::parse_step_range("--profile-steps", text));
  ::setenv(probes::profile_steps_variable, std::string{text}.c_str(), 1);
}

void pass_on_hang_limit(std::string_view text) {
  static_cast<void>(session::parse_hang_limit("--hang-after", text));
  ::setenv(session::hang_after_variable, std::string{text}.c_str(), 1);
}

bool is_assignment(std::string_view argument) {
  return !argument.starts_with('-') && argument.find('=') < argument.find('/');
}

void pass_on_changes(const trials::Changes& changes) {
  ask_for_changes(changes);
  for (const trials::Change& change : changes) {
    record::set_property(std::string{log::key::apply_prefix} + change.setting, change.to);
  }
}

/// Our hooks make the changes, so a job that isn't recorded doesn't get them.
[[noreturn]] void become_unrecorded(std::span<char*> command, const trials::Changes& changes) {
  if (!changes.empty())
    std::fputs("stepwatch: warning: --apply changes nothing in a job that isn't recorded\n", stderr);
  become(command);
}

log::Status status_of(int wait_status) {
  if (WIFSIGNALED(wait_status)) return log::Status::killed;
  return WEXITSTATUS(wait_status) == 0 ? log::Status::finished : log::Status::failed;
}

/// The ranks speak only for themselves. We can see them all.
void print_hang(const fs::path& run) {
  const auto hang = analysis::hang_going_on(runs::load({run}, {}));
  if (!hang) return;
  const std::string line = "stepwatch: " + std::string{hang->cause->id} + ": " + printable(hang->headline) + "\n";
  std::fputs(line.c_str(), stderr);
}

/// A disk that has failed costs the recording, and not the job.
bool open_run(std::span<char*> command, std::string_view run_id, ClosingReport& report) {
  try {
    report.run = session::claim_for_launcher(report.run, run_id);
    record::mute_warnings(true);
    report.launcher_log = session::open_launcher_log(fs::absolute(report.run), command);
    record::mute_warnings(false);
  } catch (const log::DiskFault& fault) {
    record::mute_warnings(false);
    record::warn_of_loss(warning_for(fault));
    ::setenv("STEPWATCH_DISABLE", "1", 1);  // Or each rank that starts a recording would say it again.
    return false;
  }
  return true;
}

int supervise(std::span<char*> arguments, std::span<char*> command, const ClosingReport& report) {
  Supervisor supervisor{arguments};
  const fs::path absolute_run = fs::absolute(report.run);
  if (const fs::path outer = session::launcher_run(); !outer.empty()) log::note_inner_run(outer, absolute_run);
  ::setenv(session::run_variable, absolute_run.c_str(), 1);
  hook_python();
  record::mute_warnings(true);  // What ails our log ails the job's, and the job says so.
  int wait_status = 0;
  try {
    ProcessWatch watch{absolute_run, [&] { run_bounded([&] { print_hang(absolute_run); }); }};
    wait_status = supervisor.run(command, watch);
  } catch (const Error&) {
    record::close(log::Status::failed, "a failure to start");
    throw;
  }
  record::close(status_of(wait_status), ending_text(wait_status));
  record::contain([&] { close_run(report, supervisor.listen_for_interrupts()); });
  return wait_status;
}

}  // namespace

int run_command(std::span<char*> arguments) {
  ClosingReport report;
  std::string run_id;
  trials::Changes changes;
  Syntax syntax{
      .usage = "run [OPTION...] -- COMMAND...",
      .description = "Records COMMAND and its children, prints the report on stderr, and exits as COMMAND did.",
      .options = {directory_option(report.run),
                  {.name = "run-id",
                   .value_name = "ID",
                   .help = "launchers with the same id share a run (default: the Slurm job's id)",
                   .take = [&](auto id) { run_id = id; }},
                  {.name = "apply",
                   .value_name = "SETTING=VALUE",
                   .help = "make that change to the job, as 'stepwatch try' does; may be repeated",
                   .take = [&](auto text) { changes = trials::merged(changes, {trials::parse_change(text)}); },
                   .takes_too = is_assignment},
                  {.name = "no-report",
                   .value_name = "",
                   .help = "only record; 'stepwatch report' reads the run later",
                   .take = [&](auto) { report.is_wanted = false; }},
                  {.name = "no-detail",
                   .value_name = "",
                   .help = "trace no step closely; lines then come from samples alone",
                   .take = [](auto) { ::setenv(session::detail_variable, "0", 1); }},
                  {.name = "hang-after",
                   .value_name = "S",
                   .help = "call it a hang if no step ends for S seconds (default: judged from the run)",
                   .take = pass_on_hang_limit},
                  {.name = "kill-on-hang",
                   .value_name = "",
                   .help = "kill each rank that hangs, once its stacks are saved",
                   .take = [](auto) { ::setenv(session::kill_on_hang_variable, "1", 1); }},
                  {.name = "nvtx",
                   .value_name = "",
                   .help = "make an NVTX range of every scope, timer and phase",
                   .take = [](auto) { ::setenv(probes::nvtx_variable, "1", 1); }},
                  {.name = "profile-steps",
                   .value_name = "A:B",
                   .help = "run the CUDA profiler during these steps, both included",
                   .take = pass_on_profile_steps}},
      .operands_are_a_command = true};
  add_analysis_options(syntax, report.options);
  const auto command = parse(syntax, arguments);
  if (!command) return 0;
  if (command->empty()) throw Error("no command to run; try 'stepwatch run -- python train.py'");
  check_program(command->front());
  if (session::is_disabled() || !open_run(*command, run_id, report)) become_unrecorded(*command, changes);
  pass_on_changes(changes);
  return end_like(supervise(arguments, *command, report));
}

}  // namespace stepwatch::cli
