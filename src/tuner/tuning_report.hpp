// What the tuner prints.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "tuner/tuning.hpp"

namespace stepwatch::tuner {

std::string tuning_text(const TuningResult& tuning);
std::string tuning_json(const TuningResult& tuning);

/// As one would write it in a call of DataLoader.
std::string arguments_text(const Setting& setting);

/// A line that fits a terminal of `columns`.
std::string progress_line(std::string_view label, double share, std::size_t columns);

}  // namespace stepwatch::tuner
