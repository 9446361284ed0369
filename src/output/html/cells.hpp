// What the tables' cells share. Bars are SVG, whose widths are attributes: the security policy forbids inline styles.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "base/wording.hpp"

namespace stepwatch::output::html {

inline std::string share_bar(double part, double whole, std::string_view colour) {
  return fmt::format(R"(<svg class="bar {}" aria-hidden="true"><rect width="{:.2f}%" height="100%" rx="2"/></svg>)",
                     colour, whole > 0 ? 100 * std::clamp(part / whole, 0.0, 1.0) : 0);
}

/// What is rare comes to next to nothing a step.
inline std::string mean_text(double ms) { return ms < 0.01 ? "&lt;0.01 ms" : duration_text(ms / 1e3); }

}  // namespace stepwatch::output::html
