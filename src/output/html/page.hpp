#pragma once

#include <string>

#include "diagnose/report.hpp"

namespace stepwatch::output {

/// One page that needs nothing else. Its markup, styles and scripts are the files beside this one.
std::string html_report(const analysis::Job& job, const analysis::Report& report);

}  // namespace stepwatch::output
