#pragma once

#include <string>

#include "diagnose/report.hpp"

namespace stepwatch::output {

/// The JSON report. Its keys are public: docs/reference/report.md lists them.
std::string json_report(const analysis::Report& report);

}  // namespace stepwatch::output
