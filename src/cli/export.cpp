#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "base/sweeper.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "log/directory.hpp"
#include "output/export/exports.hpp"
#include "runs/load.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;

/// Following reads the whole run each time, so it slows down as that grows, to stay under a tenth of a core.
constexpr int rest_to_work_ratio = 10;

struct Exporter {
  enum class Needs : std::uint8_t { totals, steps, scopes_per_step, spans };

  std::string_view name;
  void (*write)(const output::ExportSource&, const output::Sink&);
  Needs needs;
  /// If set, the output is a directory, and this names the file in it.
  std::string (*file_name)(const analysis::Job&) = nullptr;
};

constexpr std::array exporters{
    Exporter{.name = "csv", .write = output::write_csv, .needs = Exporter::Needs::scopes_per_step},
    Exporter{.name = "tensorboard",
             .write = output::write_tensorboard,
             .needs = Exporter::Needs::scopes_per_step,
             .file_name = output::tensorboard_file_name},
    Exporter{.name = "chrome", .write = output::write_chrome_trace, .needs = Exporter::Needs::spans},
    Exporter{.name = "prometheus", .write = output::write_prometheus, .needs = Exporter::Needs::totals},
    Exporter{.name = "speedscope", .write = output::write_speedscope, .needs = Exporter::Needs::steps},
};
constexpr const char* exporter_names = "csv, tensorboard, chrome, prometheus or speedscope";

struct ExportRequest {
  const Exporter* exporter = nullptr;
  std::vector<fs::path> directories;
  fs::path output;
  analysis::StepRange steps;
  analysis::Options options;
  bool follow = false;
  std::chrono::seconds interval{5};
};

const Exporter* exporter_named(std::string_view name) {
  const auto* found = std::ranges::find(exporters, name, &Exporter::name);
  if (found == exporters.end()) throw Error("--format is " + in_quotes(name) + "; give " + exporter_names);
  return found;
}

void check_request(const ExportRequest& request) {
  if (request.exporter == nullptr) throw Error(std::string{"no format given; add --format with "} + exporter_names);
  if (is_stdout(request.output) && request.exporter->file_name != nullptr)
    throw Error("this format needs a directory; add -o DIR");
  if (is_stdout(request.output) && request.follow) throw Error("--follow needs a file to replace; add -o PATH");
  if (request.steps.is_bounded() && request.exporter->needs == Exporter::Needs::totals) {
    throw Error("this format has totals, not steps; leave out --steps");
  }
}

bool has_step_in(const analysis::Job& job, analysis::StepRange range) {
  std::uint64_t steps_before = 0;  // TensorBoard's numbers count on after a restart.
  return std::ranges::any_of(job.ranks, [&](const analysis::Rank& rank) {
    steps_before = 0;
    return std::ranges::any_of(rank.processes, [&](const analysis::Process& process) {
      const std::size_t count = process.timeline.steps.size() + (process.timeline.partial_step ? 1 : 0);
      for (std::size_t i = 0; i < count; ++i) {
        if (range.contains(process.timeline.number(i)) || range.contains(++steps_before)) return true;
      }
      return false;
    });
  });
}

/// Returns whether the run may still grow.
bool export_once(const ExportRequest& request) {
  const Exporter& exporter = *request.exporter;
  const analysis::SpanOptions span_options{
      .scopes_per_step = exporter.needs == Exporter::Needs::scopes_per_step,
      .spans = exporter.needs == Exporter::Needs::spans ? std::optional{request.steps} : std::nullopt};
  const Sweeper sweeper;
  const analysis::Job job = runs::load(request.directories, request.options, span_options);
  const bool may_grow = job.status == log::Status::running || (job.ranks.empty() && job.launchers.empty());
  if (request.steps.is_bounded() && !(request.follow && may_grow) && !has_step_in(job, request.steps)) {
    throw Error("the run has no step in the range of --steps; 'stepwatch report' says how many it has");
  }

  fs::path path = request.output;
  if (exporter.file_name != nullptr) {
    std::error_code error;
    fs::create_directories(path, error);
    if (error) throw Error("cannot write into " + in_quotes(path.native()) + ": " + error.message());
    path /= exporter.file_name(job);
  }
  const output::ExportSource source{
      .job = job, .steps = request.steps, .run_name = fs::canonical(request.directories.front()).filename()};
  write_output(path, [&](const output::Sink& sink) { exporter.write(source, sink); });
  return may_grow;
}

}  // namespace

int export_command(std::span<char*> arguments) {
  ExportRequest request;
  Syntax syntax{.usage = "export [OPTION...] [RUN...] --format FORMAT",
                .description = "Writes a run, by default the latest in stepwatch-runs/, for another tool.",
                .options = {
                    {.name = "format",
                     .value_name = "FORMAT",
                     .help = exporter_names,
                     .take = [&](auto name) { request.exporter = exporter_named(name); }},
                    {.name = "output",
                     .value_name = "PATH",
                     .help = "a file (default: stdout), or for tensorboard a directory",
                     .take = [&](auto path) { request.output = path; },
                     .letter = 'o'},
                    {.name = "steps",
                     .value_name = "FIRST:LAST",
                     .help = "only these steps, both included; either may be left out",
                     .take = [&](auto text) { request.steps = log::parse_step_range("--steps", text); }},
                    {.name = "follow",
                     .value_name = "",
                     .help = "write it again and again until the run ends",
                     .take = [&](auto) { request.follow = true; }},
                    {.name = "interval",
                     .value_name = "SECONDS",
                     .help = "the time between two writes of --follow (default: 5)",
                     .take = [&](auto text) { request.interval = interval_from(text); }},
                }};
  add_analysis_options(syntax, request.options);
  const auto directories = parse(syntax, arguments);
  if (!directories) return 0;
  check_request(request);
  request.directories.assign(directories->begin(), directories->end());
  if (request.directories.empty()) request.directories.push_back(log::latest_run());  // Once: a newer may begin.

  using Clock = std::chrono::steady_clock;
  for (auto start = Clock::now(); export_once(request) && request.follow; start = Clock::now()) {
    std::this_thread::sleep_for(
        std::max<Clock::duration>(request.interval, rest_to_work_ratio * (Clock::now() - start)));
  }
  return 0;
}

}  // namespace stepwatch::cli
