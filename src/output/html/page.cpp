#include <map>

#include "output/html/assets.hpp"
#include "output/html/encoding.hpp"
#include "output/html/parts.hpp"
#include "output/reports.hpp"

namespace stepwatch::output {
namespace {

std::string policy_hash(const html::Asset& asset) {
  std::string bytes;
  for (std::size_t i = 0; i < asset.sha256.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(std::string{asset.sha256.substr(i, 2)}, nullptr, 16));
  }
  return html::base64(bytes);
}

/// In one pass, so that a name which looks like a slot stays a name.
std::string filled(std::string_view markup, const std::map<std::string_view, std::string>& slots) {
  std::string out;
  for (std::size_t open = markup.find("{{"); open != std::string_view::npos; open = markup.find("{{")) {
    const std::size_t close = markup.find("}}", open);
    out.append(markup.substr(0, open)).append(slots.at(markup.substr(open + 2, close - open - 2)));
    markup.remove_prefix(close + 2);
  }
  return out.append(markup);
}

}  // namespace

std::string html_report(const analysis::Job& job, const analysis::Report& report) {
  const analysis::Charts charts = analysis::charts_of(job, report);
  return filled(html::page_markup, {{"style", std::string{html::page_style.text}},
                                    {"style_hash", policy_hash(html::page_style)},
                                    {"script", std::string{html::page_script.text}},
                                    {"script_hash", policy_hash(html::page_script)},
                                    {"title", html::title(report)},
                                    {"heading", html::heading(job, report)},
                                    {"verdicts", html::verdicts(report)},
                                    {"key_figures", html::key_figures(report)},
                                    {"phases", html::phase_section(report)},
                                    {"collectives", html::collective_section(report)},
                                    {"lines", html::line_section(report)},
                                    {"modules", html::module_section(report)},
                                    {"latency", html::latency_section(report)},
                                    {"slow_steps", html::slow_step_section(report, charts)},
                                    {"scopes", html::scope_section(report)},
                                    {"gpus", html::gpu_section(report)},
                                    {"notes", html::notes(report)},
                                    {"version", STEPWATCH_VERSION},
                                    {"data", html::chart_data(job, report, charts)}});
}

}  // namespace stepwatch::output
