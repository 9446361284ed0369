#pragma once

#include <string>

#include "diagnose/report.hpp"

namespace stepwatch::output {

/// The report for people: the verdict first, and about one screen in all.
std::string text_report(const analysis::Report& report);

}  // namespace stepwatch::output
