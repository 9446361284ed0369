#include "output/html/encoding.hpp"

#include <algorithm>
#include <cmath>

#include "base/terminal.hpp"

namespace stepwatch::output::html {
namespace {

/// 0 is unknown and 1 is zero. The rest are logarithms, which span 2^-24 to 2^40.
unsigned code_of(float value) {
  if (std::isnan(value)) return 0;
  if (value <= 0) return 1;
  return static_cast<unsigned>(std::clamp(std::round(1024 * (std::log2(double{value}) + 24)), 1.0, 65535.0));
}

}  // namespace

std::string text(std::string_view bytes) {
  std::string out;
  for (const char c : printable(bytes)) {
    switch (c) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '"': out += "&#34;"; break;
      case '\'': out += "&#39;"; break;
      default: out += c;
    }
  }
  return out;
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string out;
  for (std::size_t first = 0; first < bytes.size(); first += 3) {
    const std::size_t count = std::min<std::size_t>(bytes.size() - first, 3);
    unsigned group = 0;
    for (std::size_t i = 0; i < count; ++i) {
      group |= unsigned{static_cast<unsigned char>(bytes[first + i])} << (16 - (8 * i));
    }
    for (std::size_t i = 0; i < 4; ++i) out += i <= count ? digits[(group >> (18 - (6 * i))) & 63U] : '=';
  }
  return out;
}

std::string packed(std::span<const float> values) {
  std::string bytes;
  for (const float value : values) {
    const unsigned code = code_of(value);
    bytes += static_cast<char>(code & 0xFFU);
    bytes += static_cast<char>(code >> 8U);
  }
  return base64(bytes);
}

}  // namespace stepwatch::output::html
