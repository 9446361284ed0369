#include <array>
#include <cstdio>
#include <exception>
#include <new>
#include <string>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

constexpr int error_status = 2;

constexpr std::array commands{
    Command{.name = "run", .summary = "record a command and its children, then report", .run = run_command},
    Command{.name = "try", .summary = "measure the settings that may speed a job up", .run = try_command},
    Command{.name = "report", .summary = "analyse a finished, live or killed run", .run = report_command},
    Command{.name = "top", .summary = "follow a running job in the terminal", .run = top_command},
    Command{
        .name = "compare", .summary = "say what changed between runs, and whether it is noise", .run = compare_command},
    Command{.name = "export",
            .summary = "write a run for a spreadsheet, TensorBoard, Perfetto or Prometheus",
            .run = export_command},
    Command{.name = "import", .summary = "make a run of torch.profiler traces", .run = import_command},
};

std::string usage() {
  std::string text = "Usage: stepwatch COMMAND [OPTION...]\n\nRecords a training job and says where its time went.\n\n";
  for (const Command& command : commands) {
    text.append("  ").append(command.name).append(10 - command.name.size(), ' ').append(command.summary).append("\n");
  }
  return text + "\nTry 'stepwatch run -- python train.py', or 'stepwatch COMMAND --help'.\n";
}

int dispatch(std::span<char*> arguments) {
  if (arguments.empty()) throw Error("no command given; try 'stepwatch run -- python train.py' or 'stepwatch --help'");
  const std::string_view name = arguments.front();
  for (const Command& command : commands) {
    if (name == command.name) return command.run(arguments);
  }
  if (name != "--help" && name != "-h" && name != "--version") {
    throw Error("unknown command " + in_quotes(name) + "; see 'stepwatch --help'");
  }
  write_output({}, name == "--version" ? "stepwatch " STEPWATCH_VERSION "\n" : usage());
  return 0;
}

}  // namespace
}  // namespace stepwatch::cli

int main(int argc, char** argv) {
  try {
    return stepwatch::cli::dispatch(std::span{argv, static_cast<std::size_t>(argc)}.subspan(1));
  } catch (const std::bad_alloc&) {
    std::fputs(
        "stepwatch: out of memory: raise the memory limit. A run takes up to 1 GB if TMPDIR can be written to, and "
        "'ulimit -v' must allow for its logs and scratch files too\n",
        stderr);
    return stepwatch::cli::error_status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stepwatch: %s\n", error.what());
    return stepwatch::cli::error_status;
  }
}
