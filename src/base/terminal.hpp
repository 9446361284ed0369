// Pieces of text for a terminal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stepwatch {

/// `text` with control characters and broken UTF-8 spelled out, so that it can't move the cursor or break a line.
std::string printable(std::string_view text);

/// Valid UTF-8, cut with an ellipsis or padded with spaces to `width` columns.
std::string fitted(std::string_view text, std::size_t width);

/// A bar of eighths of a column, padded to `width`, which by default is that of a report's tables.
std::string bar(double share, std::size_t width = 20);

/// A line of a table, without the padding of its last cells.
std::string table_line(std::string cells);

/// Removes and returns the words at the start of `text` that fit into `room` bytes, or else the first.
/// A number stays with its unit.
std::string_view take_line(std::string_view& text, std::size_t room);

/// Lines that start with `label`, and then with as many spaces, broken between words.
std::string paragraph(std::string_view label, std::string_view text, std::size_t width);

/// How the lines of a report begin: "  Verdict  ".
std::string label_column(std::string_view label);
/// A paragraph of a report, from any bytes.
std::string labelled(std::string_view label, std::string_view text);

}  // namespace stepwatch
