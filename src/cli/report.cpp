#include "diagnose/report.hpp"

#include "base/sweeper.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "output/reports.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

using Format = std::string (*)(const analysis::Job&, const analysis::Report&);

Format format_named(std::string_view name) {
  if (name == "text") return [](const auto& /*job*/, const auto& report) { return output::text_report(report); };
  if (name == "json") return [](const auto& /*job*/, const auto& report) { return output::json_report(report); };
  if (name == "html") return output::html_report;
  throw Error("--format is " + in_quotes(name) + "; give text, json or html");
}

}  // namespace

int report_command(std::span<char*> arguments) {
  Format format = format_named("text");
  std::filesystem::path output;
  analysis::Options options;
  Syntax syntax{.usage = "report [OPTION...] [RUN...]",
                .description =
                    "Analyses a finished, live or killed run: by default the latest in stepwatch-runs/.\n"
                    "The directories of one job, from several hosts or restarts, are read as one run.",
                .options = {{.name = "format",
                             .value_name = "FORMAT",
                             .help = "text (default), json, or html: one page with charts",
                             .take = [&](auto name) { format = format_named(name); }},
                            output_option(output)}};
  add_analysis_options(syntax, options);
  if (const auto directories = parse(syntax, arguments)) {
    const Sweeper sweeper;
    const analysis::Job job = load_for_report({directories->begin(), directories->end()}, options);
    write_output(output, format(job, analysis::analyse(job)));
  }
  return 0;
}

}  // namespace stepwatch::cli
