#include "output/top/panels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

namespace stepwatch::output::top {
namespace {

std::vector<double> rates_by_column(std::span<const analysis::Pace> history, std::size_t columns) {
  std::vector<double> rates(columns);
  double total_s = 0;
  for (const analysis::Pace& pace : history) total_s += pace.seconds;
  if (total_s <= 0) return rates;
  double begin = 0;  // In columns.
  for (const auto& [seconds, rate] : history) {
    const double end = begin + (seconds / total_s * static_cast<double>(columns));
    for (auto i = static_cast<std::size_t>(begin); i < columns && static_cast<double>(i) < end; ++i) {
      rates[i] += rate * (std::min(end, static_cast<double>(i + 1)) - std::max(begin, static_cast<double>(i)));
    }
    begin = end;
  }
  return rates;
}

}  // namespace

Sparkline sparkline(std::span<const analysis::Pace> history, std::size_t columns, std::size_t rows) {
  constexpr std::array<std::string_view, 9> blocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  Sparkline line{.rows = std::vector<std::string>(rows)};
  const std::vector<double> rates = rates_by_column(history, columns);
  for (const double rate : rates) line.top = std::max(line.top, rate);
  for (const double rate : rates) {
    // At least a baseline, to show where the time is.
    long eighths = std::max(line.top > 0 ? std::lround(rate / line.top * 8 * static_cast<double>(rows)) : 0, 1L);
    for (std::size_t row = rows; row-- > 0; eighths -= 8) {
      line.rows[row] += blocks[static_cast<std::size_t>(std::clamp(eighths, 0L, 8L))];
    }
  }
  return line;
}

}  // namespace stepwatch::output::top
