// What fills the slots of page.html. All but the last is markup, which reads without any script, and is empty if
// the run has nothing to say there.
#pragma once

#include <string>

#include "diagnose/report.hpp"
#include "measure/charts/charts.hpp"

namespace stepwatch::output::html {

// summary.cpp
std::string title(const analysis::Report& report);
std::string heading(const analysis::Job& job, const analysis::Report& report);
std::string verdicts(const analysis::Report& report);
std::string key_figures(const analysis::Report& report);
std::string notes(const analysis::Report& report);

// tables.cpp
std::string phase_section(const analysis::Report& report);
std::string collective_section(const analysis::Report& report);
std::string latency_section(const analysis::Report& report);
std::string slow_step_section(const analysis::Report& report, const analysis::Charts& charts);
std::string scope_section(const analysis::Report& report);
std::string gpu_section(const analysis::Report& report);

// lines.cpp
std::string line_section(const analysis::Report& report);
std::string module_section(const analysis::Report& report);

/// JSON that is safe inside a script element.
std::string chart_data(const analysis::Job& job, const analysis::Report& report, const analysis::Charts& charts);

}  // namespace stepwatch::output::html
