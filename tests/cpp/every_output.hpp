// What must hold of all that stepwatch writes about a run, whatever its logs say.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "diagnose/report.hpp"
#include "job/job.hpp"

namespace stepwatch::test {

/// Replaces the directory `run` with these logs, which fell silent long ago, and reads it with every detail.
analysis::Job load_logs(const std::filesystem::path& run, const std::vector<std::string>& logs);

/// Every report and export that can be made of it, and its comparison with itself.
std::vector<std::string> every_output_of(const analysis::Job& job);

/// Takes those logs through every report, export and view. Each must be UTF-8, parse if it is JSON, and hold no NaN.
analysis::Report expect_every_output_valid(const std::filesystem::path& run, const std::vector<std::string>& logs);

}  // namespace stepwatch::test
