// Unsigned LEB128: seven bits a byte, lowest first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stepwatch::log {

inline constexpr std::size_t max_varint_size = 10;

/// Returns the byte after the last one written.
inline char* put_varint(char* out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) *out++ = static_cast<char>(value | 0x80U);
  *out++ = static_cast<char>(value);
  return out;
}

/// Takes a varint off the front of `in`. False if it is cut short or too long.
inline bool take_varint(std::string_view& in, std::uint64_t& value) {
  std::uint64_t sum = 0;
#pragma GCC unroll 10
  for (std::size_t i = 0; i < max_varint_size; ++i) {
    if (i == in.size()) break;
    const auto byte = static_cast<std::uint8_t>(in[i]);
    sum |= std::uint64_t{byte & 0x7FU} << (7 * i);
    if (byte < 0x80) {
      in.remove_prefix(i + 1);
      value = sum;
      return true;
    }
  }
  return false;
}

}  // namespace stepwatch::log
