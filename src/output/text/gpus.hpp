// A report's lines about GPUs. However many there are, these stay a few sentences.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "diagnose/report.hpp"

namespace stepwatch::output {

/// Labels with their texts. None without a GPU or an MFU.
std::vector<std::pair<std::string_view, std::string>> gpu_lines(const analysis::Report& report);

}  // namespace stepwatch::output
