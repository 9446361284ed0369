#include "base/terminal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"

namespace stepwatch {
namespace {

/// The length of the printable character that `text` starts with, or zero.
std::size_t printable_length(std::string_view text) {
  const std::size_t length = character_length(text);
  const auto first = static_cast<unsigned char>(text.front());
  const bool is_control =
      first < ' ' || first == 0x7F || (length == 2 && first == 0xC2 && static_cast<unsigned char>(text[1]) < 0xA0);
  return is_control ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (length > 0) {
      out += text.substr(0, length);
    } else {
      out += text.front() == '\n' ? "\\n" : escaped(text.front());
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

std::string fitted(std::string_view text, std::size_t width) {
  const std::string cut = fmt::format("{:.{}}", text, width - 1);
  const bool fits = fmt::format("{:.{}}", text, width).size() == text.size();
  return fmt::format("{:<{}}", fits ? std::string{text} : cut + "…", width);
}

std::string bar(double share, std::size_t width) {
  constexpr std::array<std::string_view, 8> partial{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths =
      static_cast<std::size_t>(std::lround(std::clamp(share, 0.0, 1.0) * 8 * static_cast<double>(width)));
  std::string out;
  for (std::size_t i = 0; i < eighths / 8; ++i) out += "█";
  return out.append(partial[eighths % 8]).append(width - ((eighths + 7) / 8), ' ');
}

std::string_view take_line(std::string_view& text, std::size_t room) {
  std::size_t end = text.size() <= room ? text.size() : text.rfind(' ', room);
  if (end < text.size() && end > 0 && text[end - 1] >= '0' && text[end - 1] <= '9') {
    if (const std::size_t before = text.rfind(' ', end - 1); before != std::string_view::npos) end = before;
  }
  const std::string_view line = text.substr(0, end == std::string_view::npos ? text.find(' ') : end);
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string paragraph(std::string_view label, std::string_view text, std::size_t width) {
  std::string out;
  for (std::string indent{label}; !text.empty(); indent.assign(label.size(), ' ')) {
    out.append(indent).append(take_line(text, width - label.size())).append("\n");
  }
  return out;
}

std::string table_line(std::string cells) { return cells.erase(cells.find_last_not_of(' ') + 1) + "\n"; }

std::string label_column(std::string_view label) { return fmt::format("  {:<9}", label); }

std::string labelled(std::string_view label, std::string_view text) {
  constexpr std::size_t page_width = 100;
  return paragraph(label_column(label), printable(text), page_width);
}

}  // namespace stepwatch
