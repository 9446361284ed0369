// The tables of lines and of modules. script/flame.js draws the graph between them.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/wording.hpp"
#include "output/html/cells.hpp"
#include "output/html/encoding.hpp"
#include "output/html/parts.hpp"
#include "output/line_wording.hpp"

namespace stepwatch::output::html {
namespace {

constexpr std::size_t max_shown_lines = 12;
constexpr std::size_t max_shown_modules = 30;
constexpr double min_shown_share = 0.002;

std::string time_cell(double ms) { return fmt::format(R"(<td class="wide">{}</td>)", ms > 1e-6 ? mean_text(ms) : ""); }

std::string line_row(const analysis::Line& line, double largest_share) {
  const auto phase = static_cast<log::Phase>(std::ranges::max_element(line.phase_ms) - line.phase_ms.begin());
  const std::string caller = line.caller.empty() ? "" : ", called from " + text(log::shortest_where(line.caller));
  const double forward_ms = line.ms_in(log::Phase::forward);
  const double backward_ms = line.ms_in(log::Phase::backward);
  return fmt::format(R"(<tr><th class="prose"><code><bdi>{}</bdi></code><small title="{}"><bdi>{}</bdi></small></th>)"
                     R"(<td class="share wide">{}</td><td>{}</td>{}{}{}<td class="wide">{}</td>)"
                     R"(<td class="prose"><bdi>{}</bdi></td></tr>)",
                     text(line.source), text(line.where), text(log::short_where(line.where)) + caller,
                     share_bar(line.share, largest_share, name_of(phase)), percent_text(line.share),
                     time_cell(forward_ms), time_cell(backward_ms), time_cell(line.ms - forward_ms - backward_ms),
                     calls_text(line), text(operation_text(line)));
}

}  // namespace

std::string line_section(const analysis::Report& report) {
  std::string rows;
  for (const analysis::Line& line : report.lines | std::views::take(max_shown_lines)) {
    if (line.share >= min_shown_share) rows += line_row(line, report.lines.front().share);
  }
  if (rows.empty()) return {};
  return fmt::format(
      R"(<section id="lines"><header><h2>Lines</h2><p class="aside">For one step. Backward time goes to the line whose )"
      R"(forward made it.</p></header><table><thead><tr><th>Line</th><td class="wide"></td><th>Share</th>)"
      R"(<th class="wide">Forward</th><th class="wide">Backward</th><th class="wide">Rest</th>)"
      R"(<th class="wide">Calls</th><th class="prose">Operation</th></tr></thead><tbody>{}</tbody></table></section>)",
      rows);
}

std::string module_section(const analysis::Report& report) {
  const bool recomputes =
      std::ranges::any_of(report.modules, [](const auto& module) { return module.recompute_ms > 0; });
  std::string rows;
  for (const analysis::ModuleTime& module : report.modules | std::views::take(max_shown_modules)) {
    if (module.share < min_shown_share) break;
    rows += fmt::format(R"(<tr><th class="prose"><code><bdi>{}</bdi></code></th><td class="prose"><bdi>{}</bdi>{}</td>)"
                        R"(<td class="share wide">{}</td><td>{}</td>{}{}{}</tr>)",
                        text(module.name), text(module.class_name),
                        module.count > 1 ? " <small>× " + whole_text(module.count) + "</small>" : "",
                        share_bar(module.share, report.modules.front().share, ""), percent_text(module.share),
                        time_cell(module.forward_ms), time_cell(module.backward_ms),
                        recomputes ? time_cell(module.recompute_ms) : "");
  }
  if (rows.empty()) return {};
  return fmt::format(
      R"(<section id="modules"><header><h2>Modules</h2><p class="aside">For one step. Each includes its parts.</p></header>)"
      R"(<table><thead><tr><th>Module</th><th class="prose">Class</th><td class="wide"></td><th>Share</th>)"
      R"(<th class="wide">Forward</th><th class="wide">Backward</th>{}</tr></thead><tbody>{}</tbody></table></section>)",
      recomputes ? R"(<th class="wide">Recompute</th>)" : "", rows);
}

}  // namespace stepwatch::output::html
