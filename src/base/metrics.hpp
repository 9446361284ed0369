// Figures for a trainer's loggers.
#pragma once

#include <string>
#include <vector>

namespace stepwatch {

struct Metric {
  std::string tag;
  double value = 0;
};

/// Empty when there is nothing to log. Every value is finite.
using Metrics = std::vector<Metric>;

}  // namespace stepwatch
