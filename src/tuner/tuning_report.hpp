// What the tuner prints.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "tuner/tuning.hpp"

namespace stepwatch::tuner {

std::string tuning_text(const Tuning& tuning);
std::string tuning_json(const Tuning& tuning);

/// A line that fits a terminal of `columns`.
std::string progress_line(std::string_view label, double share, std::size_t columns);

}  // namespace stepwatch::tuner
