// A comparison for a terminal, a script and a pull request.
#pragma once

#include <string>

#include "compare/comparison.hpp"

namespace stepwatch::output {

std::string text_comparison(const analysis::Comparison& comparison);
std::string json_comparison(const analysis::Comparison& comparison);
std::string markdown_comparison(const analysis::Comparison& comparison);

}  // namespace stepwatch::output
