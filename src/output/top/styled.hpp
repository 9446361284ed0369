// Lines of styled text, and how they reach terminals of different capabilities.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::output {

/// The parameters of a terminal's "select graphic rendition". Empty for plain text.
using Style = std::string_view;

struct StyledText {
  std::string text;  ///< Any bytes: none of them reaches the terminal as a control character.
  Style style{};     // NOLINT(readability-redundant-member-init): callers may leave it out without a warning.
};

using StyledLine = std::vector<StyledText>;

struct Capabilities {
  bool colour = true;
  bool unicode = true;
};

/// How wide the line is on a terminal.
std::size_t columns_of(const StyledLine& line);

/// What to send for the line, cut with an ellipsis to `columns`.
std::string rendered(const StyledLine& line, std::size_t columns, Capabilities capabilities);

}  // namespace stepwatch::output
