// A report for a terminal, a script and a browser.
#pragma once

#include <string>

#include "diagnose/report.hpp"

namespace stepwatch::output {

/// The report for people: the verdict first, and about one screen in all.
std::string text_report(const analysis::Report& report);

/// The JSON report. Its keys are public: docs/reference/report.md lists them.
std::string json_report(const analysis::Report& report);

/// One page that needs nothing else. Its markup, styles and scripts are the files of html/.
std::string html_report(const analysis::Job& job, const analysis::Report& report);

}  // namespace stepwatch::output
