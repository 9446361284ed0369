// Taking text apart, and making it safe to show: names come from users, as any bytes at all.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace stepwatch {

inline constexpr std::string_view hex_digits = "0123456789abcdef";

/// The whole of `text` as a decimal number, whatever the locale.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() && std::isfinite(value) ? std::optional{value} : std::nullopt;
}
inline std::optional<std::int64_t> parse_integer(std::string_view text) { return parse_number<std::int64_t>(text); }

/// Takes the text before the first `separator` off the front of `text`, and the separator with it.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

/// The same, as a number. Zero if it is missing or damaged. Sums of millions of 32-bit ones don't overflow.
template <std::integral Number = std::uint32_t>
Number take_number(std::string_view& text, char separator = ' ') {
  const std::string_view word = take_until(text, separator);
  Number number = 0;
  return std::from_chars(word.begin(), word.end(), number).ptr == word.end() ? number : 0;
}

/// `text` as one line, with its line end.
inline std::string as_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return text + '\n';
}

inline bool contains_any(std::string_view text, std::span<const std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [text](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

/// Of ASCII letters, whatever the locale.
std::string lowercase(std::string_view text);

/// `text` in quotes, with control characters escaped so that a message stays one line.
std::string in_quotes(std::string_view text);

/// The length of the character that `text` starts with, or zero if that is not well-formed. `text` is not empty.
std::size_t character_length(std::string_view text);

/// A byte spelled out, as in `\xff`.
std::string escaped(char byte);

/// `text`, with each byte that is part of no character spelled out.
std::string valid_utf8(std::string_view text);

}  // namespace stepwatch
