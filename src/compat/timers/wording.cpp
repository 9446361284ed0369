#include "compat/timers/wording.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

namespace stepwatch::timing {
namespace {

constexpr std::ptrdiff_t label_width = 48;

template <typename... Format>
std::string digits(double number, Format... format) {
  std::array<char, std::numeric_limits<double>::max_exponent10 + 16> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number, format...).ptr};
}

std::string in_ms(Seconds time) { return digits(time.count() * 1e3, std::chars_format::fixed, 2); }

/// Padded by characters, not bytes.
std::string label(const std::string& name) {
  const auto starts_character = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; };
  const std::ptrdiff_t dots = label_width - std::ranges::count_if(name, starts_character) - 1;
  return name + ' ' + std::string(static_cast<std::size_t>(std::max<std::ptrdiff_t>(dots, 0)), '.');
}

std::string every_rank(std::span<const TimerFigures> rows, bool several_ranks) {
  std::string text = "times across ranks (ms):";
  for (const TimerFigures& row : rows) {
    text += "\n  " + row.name + ':';
    for (const auto& [rank, time] : row.by_rank) {
      text += "\n     ";
      if (several_ranks) text += (rank < 10 ? "rank  " : "rank ") + std::to_string(rank) + ": ";
      text += in_ms(time);
    }
  }
  return text;
}

std::string extremes(std::string text, std::span<const TimerFigures> rows, bool with_min) {
  for (const TimerFigures& row : rows) {
    text += "\n    " + label(row.name) + ": ";
    text += with_min ? '(' + in_ms(row.min()) + ", " + in_ms(row.max()) + ')' : in_ms(row.max());
  }
  return text;
}

}  // namespace

std::optional<std::string> format_table(std::span<const TimerFigures> rows, LogOption option, bool several_ranks) {
  if (rows.empty()) return std::nullopt;
  if (option == LogOption::all) return every_rank(rows, several_ranks);
  if (!several_ranks) return extremes("time (ms):", rows, false);
  if (option == LogOption::max) return extremes("max time across ranks (ms):", rows, false);
  return extremes("(min, max) time across ranks (ms):", rows, true);
}

std::string shortest(double number) { return digits(number); }

}  // namespace stepwatch::timing
