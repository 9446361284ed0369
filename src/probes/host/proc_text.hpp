// Small readers for the kernel's text files and clocks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string_view>

#include "base/text.hpp"

namespace stepwatch::probes {

/// The field at `index` of text that is separated by white space.
inline std::optional<std::int64_t> integer_field(std::string_view text, std::size_t index) {
  constexpr std::string_view spaces = " \n";
  std::string_view field;
  for (std::size_t i = 0; i <= index; ++i) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(spaces, field.size())));
    field = text.substr(0, text.find_first_of(spaces));
  }
  return parse_integer(field);
}

/// The number after `key`, in text with a key and a number on each line.
inline std::optional<std::int64_t> keyed_field(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    if (take_until(line, ' ') == key) return integer_field(line, 0);
  }
  return std::nullopt;
}

inline std::optional<std::int64_t> read_clock_ns(clockid_t clock) {
  timespec time{};
  if (::clock_gettime(clock, &time) != 0) return std::nullopt;
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

}  // namespace stepwatch::probes
