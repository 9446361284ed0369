#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>

#include "base/terminal.hpp"
#include "base/text.hpp"
#include "cli/child.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/progress.hpp"
#include "cli/python_boot.hpp"
#include "diagnose/failures.hpp"
#include "diagnose/report.hpp"
#include "log/disk_fault.hpp"
#include "output/reports.hpp"
#include "probes/nsight/nsight.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"
#include "runs/load.hpp"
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

log::Status status_of(int wait_status) {
  if (WIFSIGNALED(wait_status)) return log::Status::killed;
  return WEXITSTATUS(wait_status) == 0 ? log::Status::finished : log::Status::failed;
}

/// Whatever goes wrong here, the exit status stays the command's.
void print_report(const fs::path& run, const analysis::Options& options) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    const std::string text = "\n" + output::text_report(analysis::analyse(load_for_report({run}, options))) +
                             "\n  Recorded in " + printable(run.native()) + "\n";
    std::fputs(text.c_str(), stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stepwatch: no report: %s\n", error.what());
  }
}

/// The ranks speak only for themselves. We can see them all.
void print_hang(const fs::path& run) {
  const auto hang = analysis::hang_going_on(runs::load({run}, {}));
  if (!hang) return;
  const std::string line = "stepwatch: " + std::string{hang->cause->id} + ": " + printable(hang->headline) + "\n";
  std::fputs(line.c_str(), stderr);
}

/// A disk that has failed costs the recording, and not the job.
fs::path open_run_or_become(std::span<char*> command, const fs::path& directory, std::string_view run_id) {
  try {
    fs::path run = session::claim_for_launcher(directory, run_id);
    record::mute_warnings(true);
    session::open_launcher_log(fs::absolute(run), command);
    record::mute_warnings(false);
    return run;
  } catch (const log::DiskFault& fault) {
    record::mute_warnings(false);
    record::warn_once(warning_for(fault));
    ::setenv("STEPWATCH_DISABLE", "1", 1);  // Or each rank that starts a recording would say it again.
    become(command);
  }
}

int supervise(std::span<char*> arguments, std::span<char*> command, const fs::path& run,
              const analysis::Options& options) {
  Supervisor supervisor{arguments};
  const fs::path absolute_run = fs::absolute(run);
  ::setenv(session::run_variable, absolute_run.c_str(), 1);
  hook_python();
  record::mute_warnings(true);  // What ails our log ails the job's, and the job says so.
  int wait_status = 0;
  try {
    ProcessWatch watch{absolute_run, [&] { print_hang(absolute_run); }};
    wait_status = supervisor.run(command, watch);
  } catch (const Error&) {
    record::close(log::Status::failed, "a failure to start");
    throw;
  }
  record::close(status_of(wait_status), ending_text(wait_status));
  supervisor.release_signals();
  print_report(run, options);
  return wait_status;
}

}  // namespace

int run_command(std::span<char*> arguments) {
  fs::path directory;
  std::string run_id;
  analysis::Options options;
  Syntax syntax{
      .usage = "run [OPTION...] -- COMMAND...",
      .description = "Records COMMAND and its children, prints the report on stderr, and exits as COMMAND did.",
      .options = {directory_option(directory),
                  {.name = "run-id",
                   .value_name = "ID",
                   .help = "launchers with the same id share a run (default: the Slurm job's id)",
                   .take = [&](auto id) { run_id = id; }},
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
  add_analysis_options(syntax, options);
  const auto command = parse(syntax, arguments);
  if (!command) return 0;
  if (command->empty()) throw Error("no command to run; try 'stepwatch run -- python train.py'");
  check_program(command->front());
  if (session::is_disabled()) become(*command);
  return end_like(supervise(arguments, *command, open_run_or_become(*command, directory, run_id), options));
}

}  // namespace stepwatch::cli
