#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/wording.hpp"
#include "output/top/top.hpp"
#include "output/top/wording.hpp"

namespace stepwatch::output {
namespace {

constexpr std::size_t max_stalls_in_line = 3;
/// Smaller phases would only lengthen the line.
constexpr double min_share_in_line = 0.05;

std::string window_figures_text(const analysis::LiveView& view, const analysis::Measured& measured) {
  std::vector<std::string> parts = top::rate_texts(view, measured);
  for (const log::Phase phase : log::phases) {
    if (measured.phase(phase).share < min_share_in_line || std::ranges::count(view.pending_phases, phase) > 0) continue;
    parts.push_back(fmt::format("{} {}", name_of(phase), percent_text(measured.phase(phase).share)));
  }
  if (!view.slowest_ranks.empty()) parts.push_back(fmt::format("slowest rank {}", view.slowest_ranks.front().rank));
  if (const auto busy = analysis::spread_of(view.gpus, &analysis::GpuReport::utilization)) {
    parts.push_back("GPU " + percent_text(busy->mean()));
  }
  return fmt::format("{}: {}", top::window_text(measured), fmt::join(parts, ", "));
}

}  // namespace

std::string top_line(const analysis::LiveView& view) {
  if (view.state != analysis::LiveView::State::following) return fmt::format("{}\n", top::state_text(view));
  std::vector<std::string> parts{fmt::format(
      "{} {}, {}, step {}", view.is_preview ? "?:??:??" : top::clock_text(view.wall_s), top::state_text(view),
      count_text(view.ranks, "rank"), view.is_preview ? "?" : whole_text(view.step))};
  parts.push_back(view.is_preview ? std::string{top::pending_text}
                                  : analysis::verdict_of(view.findings, view.measured));
  if (view.measured) parts.push_back(window_figures_text(view, *view.measured));
  for (const analysis::StalledRank& stall : view.stalls | std::views::take(max_stalls_in_line)) {
    parts.push_back(fmt::format("rank {} stalled: {}", stall.rank, top::stall_text(stall)));
  }
  if (view.stalls.size() > max_stalls_in_line) {
    parts.push_back(fmt::format("{} more stalled", view.stalls.size() - max_stalls_in_line));
  }
  return fmt::format("{}\n", fmt::join(parts, " | "));
}

}  // namespace stepwatch::output
