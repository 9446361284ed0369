#include "cli/closing_report.hpp"

#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "base/sweeper.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "cli/bounded.hpp"
#include "cli/progress.hpp"
#include "diagnose/report.hpp"
#include "output/reports.hpp"
#include "record/orphans.hpp"
#include "runs/launchers.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

std::string no_report_line(std::string_view reason, const std::filesystem::path& run) {
  return "stepwatch: no report: " + std::string{reason} + "; see: stepwatch report " + in_quotes(run.native()) + "\n";
}

std::string closing_text(const ClosingReport& report) try {
  if (!runs::claim_report(report.launcher_log)) {
    return no_report_line("the last of this run's launchers to end prints it", report.run);
  }
  const Sweeper sweeper;
  return "\n" + output::text_report(analysis::analyse(load_for_report({report.run}, report.options))) +
         "\n  Recorded in " + printable(report.run.native()) + "\n";
} catch (const Error& error) {
  return std::string{"stepwatch: no report: "} + error.what() + "\n";
}

std::string reason_for(BoundedEnd end) {
  switch (end) {
    case BoundedEnd::out_of_time:
      return "the run is too large, or its disk too slow, to analyse in " + std::to_string(max_analysis_time.count()) +
             " s";
    case BoundedEnd::out_of_memory: return "the run is too large to analyse in the memory that the launcher may take";
    case BoundedEnd::interrupted: return "a signal ended it";
    default: return "the analysis failed";
  }
}

}  // namespace

void close_run(const ClosingReport& report, const sigset_t& interrupts) {
  const BoundedEnd end = run_bounded(
      [&report] {
        record::clear_orphans();
        if (report.is_wanted) std::fputs(closing_text(report).c_str(), stderr);
      },
      interrupts);
  if (end == BoundedEnd::finished || !report.is_wanted) return;
  // A full pipe may be what held the report up.
  if (pollfd room{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0}; ::poll(&room, 1, 0) <= 0) return;
  if (::isatty(STDERR_FILENO) == 1) std::fputc('\n', stderr);  // After the progress bar, or a ^C.
  std::fputs(no_report_line(reason_for(end), report.run).c_str(), stderr);
}

}  // namespace stepwatch::cli
