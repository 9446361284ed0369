#pragma once

#include <filesystem>
#include <vector>

#include "job/job.hpp"

namespace stepwatch::cli {

/// Loads a run for its report. If that takes a while and stderr is a terminal, it shows a bar meanwhile.
analysis::Job load_for_report(std::vector<std::filesystem::path> directories, const analysis::Options& options);

}  // namespace stepwatch::cli
