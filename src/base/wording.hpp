// How figures are written in sentences and tables. None of this depends on the locale.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace stepwatch {

/// 7, 12,345.
std::string whole_text(std::uint64_t number);
/// Three significant digits or the whole part, whichever is more, grouped: 0.123, 45.6, 12,345.
std::string number_text(double value);
/// 39%, or 0.4% below ten.
std::string percent_text(double share);
/// In the unit that suits it: 12.6 ms, 8.40 s, 3.20 min.
std::string duration_text(double seconds);
/// In the unit that suits it: 512 KiB, 61.2 GiB.
std::string bytes_text(double bytes);
/// 1 step, 1,500 steps.
std::string count_text(double count, std::string_view noun);
std::string count_text(std::integral auto count, std::string_view noun) {
  return count_text(static_cast<double>(count), noun);
}
/// Sorted ranks as ranges, cut short if there are many: rank 3; ranks 0-2, 7.
std::string ranks_text(std::span<const std::int64_t> ranks);

}  // namespace stepwatch
