#include "output/top/panels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/terminal.hpp"
#include "base/wording.hpp"
#include "live/thresholds.hpp"
#include "output/line_wording.hpp"
#include "output/report_wording.hpp"
#include "output/top/wording.hpp"

namespace stepwatch::output::top {
namespace {

using analysis::LiveView;

/// Of 256 colours, the one nearest to the HTML report's.
constexpr Style style_of(log::Phase phase) {
  switch (phase) {
    case log::Phase::data: return "38;5;214";
    case log::Phase::forward: return "38;5;74";
    case log::Phase::backward: return "38;5;32";
    case log::Phase::communication: return "38;5;175";
    case log::Phase::optimizer: return "38;5;36";
    case log::Phase::checkpoint: return "38;5;166";
    case log::Phase::evaluation: return "38;5;185";
    case log::Phase::gc: return "38;5;125";
    case log::Phase::compile: return "38;5;63";
    case log::Phase::other: return "38;5;245";
    case log::Phase::generation: return "38;5;115";
  }
  return {};
}

constexpr std::size_t max_host_columns = 20;
/// On a narrower panel, hosts and models give way to figures.
constexpr std::size_t roomy_columns = 60;

/// What doesn't fit stays on the last line, for the screen to cut.
Lines wrapped(std::string_view raw, Style style, std::size_t columns, std::size_t rows) {
  const std::string text = printable(raw);
  Lines lines;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t room = lines.size() + 1 == rows ? rest.size() : columns;
    lines.push_back({{.text = std::string{take_line(rest, room)}, .style = style}});
  }
  return lines;
}

/// Begins a line for each of `items` with its rank and host, in columns.
template <typename Item>
Lines named_lines(std::span<const Item> items, std::size_t columns) {
  std::size_t rank_width = 0;
  std::size_t host_width = 0;
  for (const Item& item : items) {
    rank_width = std::max(rank_width, std::to_string(item.rank).size());
    host_width = std::max(host_width, std::min(columns_of({{.text = item.host}}), max_host_columns));
  }
  Lines lines;
  for (const Item& item : items) {
    StyledLine& line = lines.emplace_back(StyledLine{{.text = fmt::format("rank {:<{}}  ", item.rank, rank_width)}});
    if (columns < roomy_columns || host_width == 0) continue;
    line.push_back({.text = fitted(printable(item.host), host_width) + "  ", .style = style::faint});
  }
  return lines;
}

/// How many of `count` items get a line, if the rest are to have one between them.
std::size_t listed(std::size_t count, std::size_t rows) {
  return count <= rows ? count : std::max<std::size_t>(rows - 1, 1);
}

StyledLine gpu_line(const analysis::GpuReport& gpu, std::size_t name_width, std::size_t columns) {
  constexpr std::size_t busy_bar_width = 10;
  StyledLine line{
      {.text = fitted(ranks_text(gpu.ranks), name_width) + " "},
      {.text = fmt::format("{:>5} ", gpu.utilization ? fmt::format("{:.0f}%", 100 * *gpu.utilization) : "?")},
      {.text = columns < roomy_columns ? "" : bar(gpu.utilization.value_or(0), busy_bar_width),
       .style = style::accent}};
  std::vector<StyledText> parts;
  if (const auto used = gpu.memory_used_bytes) {
    const auto gib = [](double bytes) { return bytes / (1U << 30U); };
    const auto total = gpu.memory_total_bytes;
    parts.push_back(
        {.text = fmt::format(" {:5.1f}{} GiB", gib(*used), total ? fmt::format("/{:.0f}", gib(*total)) : "")});
  }
  if (gpu.power_w) parts.push_back({.text = fmt::format(" {:4.0f} W", *gpu.power_w)});
  if (gpu.temperature_c) parts.push_back({.text = fmt::format(" {:3.0f} C", *gpu.temperature_c)});
  parts.push_back({.text = "  " + gpu.name, .style = style::faint});
  append_fitting(line, parts, columns);
  return line;
}

}  // namespace

void append_fitting(StyledLine& line, const std::vector<StyledText>& parts, std::size_t columns) {
  for (const StyledText& part : parts) {
    if (&part != parts.data() && columns_of(line) + columns_of({part}) > columns) return;
    line.push_back(part);
  }
}

Lines verdict_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  if (view.state == LiveView::State::reading) {
    return wrapped(fmt::format("Counting the steps so far: {:.0f}%", 100 * view.read_share), {}, columns, rows);
  }
  if (view.is_preview) {
    return wrapped(
        fmt::format("Pending, like the totals, until the earlier steps are read: {:.0f}%", 100 * view.read_share), {},
        columns, rows);
  }
  if (!view.findings.empty()) return wrapped(headline_text(view.findings.front()), style::warning, columns, rows);
  if (!view.measured) {
    return wrapped(view.why_unmeasured.empty() ? "No process has begun to record." : view.why_unmeasured, {}, columns,
                   rows);
  }
  if (!view.stalls.empty()) return wrapped("Nothing found in the steps before the stall.", {}, columns, rows);
  if (is_too_short(*view.measured)) return wrapped(fmt::format("{} (too_short).", too_short_text), {}, columns, rows);
  const bool knows_data = std::ranges::count(view.unknown_phases, log::Phase::data) == 0;
  return wrapped(healthy_text(knows_data), knows_data ? style::good : Style{}, columns, rows);
}

Lines also_panel(const LiveView& view, std::size_t /*columns*/, std::size_t rows) {
  Lines lines;
  for (std::size_t i = 1; i < view.findings.size() && i <= rows; ++i) {
    lines.push_back({{.text = headline_text(view.findings[i])}});
  }
  return lines;
}

Lines why_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  return view.findings.empty() ? Lines{} : wrapped(view.findings.front().evidence, {}, columns, rows);
}

Lines next_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  return view.findings.empty() ? Lines{} : wrapped(advice_text(view.findings.front()), {}, columns, rows);
}

Lines stalls_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  const auto shown = std::span{view.stalls}.first(listed(view.stalls.size(), rows));
  Lines lines = named_lines(shown, columns);
  for (std::size_t i = 0; i < shown.size(); ++i)
    lines[i].push_back({.text = stall_text(shown[i]), .style = style::bad});
  if (const auto rest = std::span{view.stalls}.subspan(shown.size()); !rest.empty() && rows > 1) {
    const log::Phase phase = rest.front().phase;
    const bool are_alike = std::ranges::all_of(rest, [phase](const auto& stall) { return stall.phase == phase; });
    lines.push_back({{.text = fmt::format("and {} more{}", whole_text(rest.size()),
                                          are_alike ? fmt::format(", in {}", name_of(phase)) : "")}});
  }
  return lines;
}

Lines speed_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  if (!view.measured) return {};
  std::vector<StyledText> parts;
  for (std::string& text : rate_texts(view, *view.measured)) {
    parts.push_back(parts.empty() ? StyledText{.text = std::move(text), .style = style::strong}
                                  : StyledText{.text = "   " + text});
  }
  parts.push_back({.text = "   p99 " + duration_text(view.measured->step_ms.p99 / 1e3)});
  Lines lines(1);
  append_fitting(lines.front(), parts, columns);
  if (view.history.empty() || rows == 1) return lines;

  constexpr std::size_t scale_width = 10;
  const bool has_scale = columns >= 3 * scale_width;
  Sparkline graph = sparkline(view.history, has_scale ? columns - scale_width : columns, rows - 1);
  for (std::string& row : graph.rows) lines.push_back({{.text = std::move(row), .style = style::accent}});
  if (has_scale) lines[1].push_back({.text = " " + number_text(graph.top), .style = style::faint});
  if (has_scale && rows > 2) lines.back().push_back({.text = " 0", .style = style::faint});
  return lines;
}

Lines phases_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  if (!view.measured) return {};
  const auto time_in = [&view](log::Phase phase) { return view.measured->phase(phase); };
  const auto is_unknown = [&view](log::Phase phase) { return std::ranges::count(view.unknown_phases, phase) > 0; };
  const auto is_pending = [&view](log::Phase phase) { return std::ranges::count(view.pending_phases, phase) > 0; };
  std::vector<log::Phase> shown;
  for (const log::Phase phase : log::phases) {
    if (time_in(phase).seconds > 0 || is_unknown(phase)) shown.push_back(phase);
  }
  // The largest, in an order that doesn't jump about.
  std::ranges::stable_sort(shown, std::greater{}, [&](log::Phase phase) { return time_in(phase).seconds; });
  shown.resize(std::min(shown.size(), rows));
  std::ranges::sort(shown, {}, log::order_of);

  std::size_t name_width = 0;
  for (const log::Phase phase : shown) name_width = std::max(name_width, name_of(phase).size());
  Lines lines;
  for (const log::Phase phase : shown) {
    StyledLine& line = lines.emplace_back(StyledLine{{.text = fmt::format("{:<{}}", name_of(phase), name_width)}});
    if (is_unknown(phase) || is_pending(phase)) {
      line.push_back(
          {.text = fmt::format("  {}", is_unknown(phase) ? unknown_phase_text : pending_text), .style = style::faint});
      continue;
    }
    const std::string mean =
        columns < roomy_columns / 2 ? "" : fmt::format(" {:>9}", duration_text(time_in(phase).mean_ms / 1e3));
    line.push_back({.text = fmt::format("{}{:>6}", mean, percent_text(time_in(phase).share))});
    if (const std::size_t used = columns_of(line) + 2; used < columns) {
      line.push_back({.text = "  " + bar(time_in(phase).share, columns - used), .style = style_of(phase)});
    }
  }
  return lines;
}

Lines lines_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  constexpr double min_share = 0.01;
  Lines lines;
  for (const analysis::Line& line : view.lines) {
    if (lines.size() == rows || line.share < min_share) break;
    append_fitting(
        lines.emplace_back(),
        {{.text = fmt::format("{:>4}  {}", percent_text(line.share), printable(log::short_where(line.where)))},
         {.text = "  " + printable(operation_text(line)), .style = style::accent},
         {.text = "  " + printable(line.source), .style = style::faint}},
        columns);
  }
  return lines;
}

Lines ranks_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  const auto shown = std::span{view.slowest_ranks}.first(std::min(view.slowest_ranks.size(), rows));
  Lines lines = named_lines(shown, columns);
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const auto& [rank, host, work_ms, excess_ms, phase] = shown[i];
    std::vector<StyledText> parts{{.text = fmt::format("{:>7} of work", duration_text(work_ms / 1e3))}};
    if (excess_ms > analysis::threshold::notable_excess_share * work_ms) {
      parts.push_back({.text = "  +" + duration_text(excess_ms / 1e3), .style = style::warning});
      parts.push_back({.text = fmt::format(", most in {}", name_of(phase)), .style = style::warning});
    }
    append_fitting(lines[i], parts, columns);
  }
  return lines;
}

Lines gpus_panel(const LiveView& view, std::size_t columns, std::size_t rows) {
  std::vector<analysis::GpuReport> gpus = view.gpus;
  const std::size_t count = listed(gpus.size(), rows);
  if (count < gpus.size())
    std::ranges::stable_sort(gpus, {}, [](const auto& gpu) { return gpu.utilization.value_or(1); });
  const auto shown = std::span{gpus}.first(count);
  std::size_t name_width = 0;
  for (const auto& gpu : shown) name_width = std::max(name_width, ranks_text(gpu.ranks).size());
  Lines lines;
  for (const auto& gpu : shown) lines.push_back(gpu_line(gpu, name_width, columns));
  if (const auto rest = std::span{gpus}.subspan(count); !rest.empty() && rows > 1) {
    const auto busy = analysis::spread_of(rest, &analysis::GpuReport::utilization);
    lines.push_back({{.text = fmt::format("and {} more{}", whole_text(rest.size()),
                                          busy ? ", " + percent_text(busy->mean()) + " busy on average" : "")}});
  }
  return lines;
}

Lines totals_panel(const LiveView& view, std::size_t columns, std::size_t /*rows*/) {
  std::vector<StyledText> parts;
  const auto add = [&parts](const std::string& text, Style style = {}) {
    parts.push_back({.text = (parts.empty() ? "" : "   ") + text, .style = style});
  };
  if (!view.missing_ranks.empty()) add("no log of " + ranks_text(view.missing_ranks), style::warning);
  if (view.dropped_events > 0) add(count_text(view.dropped_events, "event") + " dropped", style::warning);
  if (view.restarts > 0) add(count_text(view.restarts, "restart"));
  if (view.samples) add(count_text(*view.samples, "sample"));
  if (view.tokens) add(count_text(*view.tokens, "token"));
  if (parts.empty()) return {};
  Lines lines(1);
  append_fitting(lines.front(), parts, columns);
  return lines;
}

}  // namespace stepwatch::output::top
