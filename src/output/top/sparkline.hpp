#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "live/view.hpp"

namespace stepwatch::output {

struct Sparkline {
  std::vector<std::string> rows;  ///< From the top.
  double top = 0;                 ///< The rate at the top. The bottom is zero.
};

/// Each column is the mean rate of an equal part of the time, so a pause is as wide as it was long.
Sparkline sparkline(std::span<const analysis::Pace> history, std::size_t columns, std::size_t rows);

}  // namespace stepwatch::output
