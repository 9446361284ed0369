// Shares a screen's rows among the panels.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/wording.hpp"
#include "output/top/panels.hpp"
#include "output/top/top.hpp"
#include "output/top/wording.hpp"

namespace stepwatch::output {
namespace top {
namespace {

using analysis::LiveView;

/// Longer lines of prose and bars are no easier to read.
constexpr std::size_t max_columns = 120;
constexpr std::size_t label_columns = 10;
/// Below this, the labels' room goes to the panels.
constexpr std::size_t min_labelled_columns = 50;
constexpr std::size_t min_rows_with_footer = 5;

struct Slot {
  Panel panel;
  std::string_view label;
  bool starts_group;  ///< A blank line goes before it, if there is room.
};

/// From top to bottom.
constexpr auto slots = std::to_array<Slot>({
    {.panel = stalls_panel, .label = "Stalled", .starts_group = true},
    {.panel = verdict_panel, .label = "Verdict", .starts_group = true},
    {.panel = why_panel, .label = "Why", .starts_group = false},
    {.panel = next_panel, .label = "Next", .starts_group = false},
    {.panel = also_panel, .label = "Also", .starts_group = false},
    {.panel = speed_panel, .label = "Speed", .starts_group = true},
    {.panel = phases_panel, .label = "Phases", .starts_group = true},
    {.panel = lines_panel, .label = "Lines", .starts_group = true},
    {.panel = ranks_panel, .label = "Slowest", .starts_group = true},
    {.panel = gpus_panel, .label = "GPUs", .starts_group = true},
    {.panel = totals_panel, .label = "So far", .starts_group = true},
});

/// A panel and the rows that it may have in all, most important first. Null stands for the blank lines.
constexpr auto claims = std::to_array<std::pair<Panel, std::size_t>>({
    {stalls_panel, 1}, {verdict_panel, 1}, {speed_panel, 1},   {phases_panel, 2},  {speed_panel, 2},
    {stalls_panel, 2}, {ranks_panel, 1},   {gpus_panel, 1},    {verdict_panel, 2}, {phases_panel, 4},
    {gpus_panel, 2},   {stalls_panel, 4},  {next_panel, 2},    {totals_panel, 1},  {lines_panel, 1},
    {nullptr, 0},      {also_panel, 1},    {why_panel, 2},     {phases_panel, 6},  {lines_panel, 3},
    {ranks_panel, 3},  {speed_panel, 3},   {verdict_panel, 4}, {stalls_panel, 8},  {phases_panel, log::phase_count},
    {next_panel, 5},   {why_panel, 5},     {gpus_panel, 8},    {also_panel, 3},    {speed_panel, 5},
    {ranks_panel, 8},  {lines_panel, 8},   {stalls_panel, 64}, {gpus_panel, 64},
});

Style state_style(const LiveView& view) {
  if (view.state == LiveView::State::deleted) return style::bad;
  if (view.state != LiveView::State::following) return style::strong;
  if (view.status == log::Status::running) return view.stalls.empty() ? style::good : style::warning;
  return view.status == log::Status::finished ? style::strong : style::bad;
}

/// Puts `right` at the right edge, if it fits.
void append_at_right(StyledLine& line, StyledText right, std::size_t columns) {
  const std::size_t used = columns_of(line) + columns_of({right});
  if (used + 2 > columns) return;
  line.push_back({.text = std::string(columns - used, ' ')});
  line.push_back(std::move(right));
}

StyledLine header(const LiveView& view, std::string_view run, std::size_t columns) {
  std::vector<StyledText> parts{{.text = std::string{state_text(view)}, .style = state_style(view)}};
  if (view.step > 0) parts.push_back({.text = " · step " + whole_text(view.step)});
  if (view.is_preview) parts.push_back({.text = fmt::format(" · step {}", pending_text)});
  if (view.ranks > 0) parts.push_back({.text = " · " + count_text(view.ranks, "rank")});
  if (view.step > 0) parts.push_back({.text = " · " + clock_text(view.wall_s)});
  StyledLine line;
  append_fitting(line, parts, columns);
  // The end of a path tells runs apart.
  const std::size_t room = columns - std::min(columns, columns_of(line) + 2);
  while (columns_of({{.text = std::string{run}}}) > room && run.find('/') < run.size() - 1) {
    run.remove_prefix(run.find('/') + 1);
  }
  append_at_right(line, {.text = std::string{run}, .style = style::strong}, columns);
  return line;
}

StyledLine footer(const LiveView& view, std::string_view keys, std::size_t columns) {
  std::vector<StyledText> parts;
  if (view.state == LiveView::State::deleted) parts.push_back({.text = "The run was deleted. ", .style = style::bad});
  if (view.has_ended()) parts.push_back({.text = "The job has ended. ", .style = state_style(view)});
  if (view.measured) parts.push_back({.text = "Window: " + window_text(*view.measured), .style = style::faint});
  StyledLine line;
  append_fitting(line, parts, columns);
  append_at_right(line, {.text = std::string{keys}, .style = style::faint}, columns);
  return line;
}

struct Body {
  std::array<Lines, slots.size()> panels;
  std::array<bool, slots.size()> has_gap_before{};
};

Body share_rows(const LiveView& view, std::size_t columns, std::size_t rows) {
  Body body;
  for (const auto& [panel, wanted] : claims) {
    if (panel == nullptr) {
      for (std::size_t i = 0; i < slots.size() && rows > 0; ++i) {
        body.has_gap_before[i] = slots[i].starts_group && !body.panels[i].empty();
        if (body.has_gap_before[i]) --rows;
      }
    } else if (rows > 0) {
      Lines& lines =
          body.panels[static_cast<std::size_t>(std::ranges::find(slots, panel, &Slot::panel) - slots.begin())];
      const std::size_t available = rows + lines.size();
      lines = panel(view, columns, std::min(wanted, available));
      rows = available - lines.size();
    }
  }
  return body;
}

void append_body(const LiveView& view, std::size_t columns, std::size_t rows, Lines& screen) {
  const std::size_t indent = columns < min_labelled_columns ? 0 : label_columns;
  const Body body = share_rows(view, columns - indent, rows);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (body.has_gap_before[i]) screen.emplace_back();
    std::string_view label = slots[i].label;
    for (const StyledLine& content : body.panels[i]) {
      StyledLine& line = screen.emplace_back(content);
      if (indent == 0) continue;
      line.insert(line.begin(),
                  {.text = fmt::format("{:<{}}", std::exchange(label, ""), indent), .style = style::strong});
    }
  }
}

}  // namespace
}  // namespace top

std::vector<std::string> top_screen(const analysis::LiveView& view, const TopCaptions& captions, ScreenSize size,
                                    Capabilities capabilities) {
  if (size.rows == 0) return {};
  const std::size_t columns = std::min(size.columns, top::max_columns);
  const bool has_footer = size.rows >= top::min_rows_with_footer;
  top::Lines screen{top::header(view, captions.run, columns)};
  top::append_body(view, columns, size.rows - (has_footer ? 2 : 1), screen);
  screen.resize(size.rows);
  if (has_footer) screen.back() = top::footer(view, captions.keys, columns);

  std::vector<std::string> lines;
  lines.reserve(screen.size());
  for (const StyledLine& line : screen) lines.push_back(rendered(line, columns, capabilities));
  return lines;
}

}  // namespace stepwatch::output
