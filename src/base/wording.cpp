#include "base/wording.hpp"

#include <fmt/format.h>

#include <cmath>

namespace stepwatch {
namespace {

std::string grouped(double value) {
  std::string digits = fmt::format("{:.0f}", value);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

}  // namespace

std::string whole_text(std::uint64_t number) { return grouped(static_cast<double>(number)); }

std::string number_text(double value) {
  if (value >= 99.95 || value <= 0) return grouped(std::max(value, 0.0));
  constexpr int max_decimals = 6;
  const int decimals = 2 - static_cast<int>(std::floor(std::log10(value * 1.0005)));
  return fmt::format("{:.{}f}", value, std::min(decimals, max_decimals));
}

std::string percent_text(double share) { return fmt::format("{:.{}f}%", 100 * share, share < 0.0995 ? 1 : 0); }

std::string duration_text(double seconds) {
  if (seconds < 0.9995) return number_text(seconds * 1e3) + " ms";
  if (seconds < 180) return number_text(seconds) + " s";
  if (seconds < 180 * 60) return number_text(seconds / 60) + " min";
  return number_text(seconds / 3600) + " h";
}

std::string bytes_text(double bytes) {
  if (bytes < 999.5) return grouped(bytes) + " B";
  for (const char* unit : {" KiB", " MiB"}) {
    bytes /= 1024;
    if (bytes < 999.5) return number_text(bytes) + unit;
  }
  return number_text(bytes / 1024) + " GiB";
}

std::string count_text(double count, std::string_view noun) {
  const std::string_view plural = noun.ends_with('s') || noun.ends_with("ch") ? "es" : "s";
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : plural);
}

std::string ranks_text(std::span<const std::int64_t> ranks) {
  constexpr int max_ranges = 8;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (int shown = 0; !ranks.empty(); ++shown) {
    if (shown == max_ranges) return fmt::format("{} and {} more", text, ranks.size());
    std::size_t length = 1;
    while (length < ranks.size() && ranks[length] == ranks[length - 1] + 1) ++length;
    text += fmt::format("{}{}", shown == 0 ? "" : ", ", ranks.front());
    if (length > 1) text += fmt::format("-{}", ranks[length - 1]);
    ranks = ranks.subspan(length);
  }
  return text;
}

}  // namespace stepwatch
