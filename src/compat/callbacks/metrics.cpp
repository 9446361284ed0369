#include "compat/callbacks/metrics.hpp"

#include <fmt/format.h>

#include <cmath>
#include <stdexcept>

namespace stepwatch::callbacks {

std::string python_float(double value) {
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

double require_positive(const char* name, double value) {
  if (std::isfinite(value) && value > 0) return value;
  throw std::invalid_argument(fmt::format("{} must be above 0, not {}", name, value));
}

}  // namespace stepwatch::callbacks
