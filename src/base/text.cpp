#include "base/text.hpp"

#include <bit>

namespace stepwatch {

std::string lowercase(std::string_view text) {
  std::string lower{text};
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

std::string in_quotes(std::string_view text) {
  std::string out = "'";
  for (const char byte : text)
    out += static_cast<unsigned char>(byte) < ' ' || byte == 0x7F ? escaped(byte) : std::string{byte};
  return out + "'";
}

std::size_t character_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text.front());
  if (first < 0x80) return 1;
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  const auto is_continuation = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; };
  if (first < 0xC2 || first > 0xF4 || length > text.size() ||
      !std::ranges::all_of(text.substr(1, length - 1), is_continuation)) {
    return 0;
  }
  const auto second = static_cast<unsigned char>(text[1]);
  const bool is_overlong = (first == 0xE0 && second < 0xA0) || (first == 0xF0 && second < 0x90);
  const bool is_no_character = (first == 0xED && second >= 0xA0) || (first == 0xF4 && second >= 0x90);
  return is_overlong || is_no_character ? 0 : length;
}

std::string escaped(char byte) {
  const auto bits = static_cast<unsigned char>(byte);
  return {'\\', 'x', hex_digits[bits >> 4U], hex_digits[bits & 0xFU]};
}

std::string valid_utf8(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    out += length > 0 ? std::string{text.substr(0, length)} : escaped(text.front());
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

}  // namespace stepwatch
