#include "import/import.hpp"

#include <cstdio>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "diagnose/report.hpp"
#include "output/reports.hpp"

namespace stepwatch::cli {

int import_command(std::span<char*> arguments) {
  std::filesystem::path directory;
  analysis::Options options;
  Syntax syntax{.usage = "import [OPTION...] TRACE...",
                .description =
                    "Makes a run of torch.profiler traces (.json or .json.gz files, or directories of them),\n"
                    "and prints its report. Every other command then takes that run.",
                .options = {directory_option(directory)}};
  add_analysis_options(syntax, options);
  const auto sources = parse(syntax, arguments);
  if (!sources) return 0;
  const importer::Imported imported =
      importer::import_traces(std::vector<std::filesystem::path>{sources->begin(), sources->end()}, directory);
  std::fprintf(stderr, "stepwatch: imported %s into %s\n", count_text(imported.traces, "trace").c_str(),
               in_quotes(imported.directory.native()).c_str());
  if (!imported.warning.empty()) std::fprintf(stderr, "stepwatch: warning: %s\n", imported.warning.c_str());
  write_output({}, output::text_report(analysis::analyse(load_for_report({imported.directory}, options))));
  return 0;
}

}  // namespace stepwatch::cli
