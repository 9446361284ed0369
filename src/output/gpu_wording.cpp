// A report's lines about GPUs. However many there are, these stay a few sentences.
#include "output/report_wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/wording.hpp"

namespace stepwatch::output {
namespace {

using analysis::GpuReport;
using analysis::spread_of;
using Gpus = std::span<const GpuReport>;

std::string models_text(Gpus gpus) {
  std::string name = gpus.front().name.empty() ? "unnamed" : gpus.front().name;
  if (gpus.size() == 1) return name;
  const bool are_alike = std::ranges::all_of(gpus, [&](const GpuReport& gpu) { return gpu.name == gpus.front().name; });
  return fmt::format("{} {}, on average", gpus.size(), are_alike ? "x " + name : "of several models");
}

std::string load_text(const analysis::Report& report) {
  const Gpus gpus = report.gpus;
  std::vector<std::string> parts;
  const auto busy = spread_of(gpus, &GpuReport::utilization);
  if (busy) parts.push_back(percent_text(busy->mean()) + " busy");
  for (const auto& [figure, unit] :
       {std::pair{&GpuReport::power_w, " W"}, {&GpuReport::temperature_c, " C"}, {&GpuReport::sm_clock_mhz, " MHz"}}) {
    if (const auto spread = spread_of(gpus, figure)) parts.push_back(number_text(spread->mean()) + unit);
  }
  std::string text = fmt::format("{}: {}", models_text(gpus), fmt::join(parts, ", "));
  if (!parts.empty()) text += ". ";
  if (busy && percent_text(busy->min) != percent_text(busy->max)) {
    text += fmt::format("Least busy: {} ({}). ", ranks_text(busy->lowest->ranks), percent_text(busy->min));
  }
  if (const auto reason = report.unknown.find("gpus.utilization"); reason != report.unknown.end()) {
    text += (busy ? "Some utilisation is unknown. " : "Utilisation unknown. ") + reason->second;
  }
  return text.erase(text.find_last_not_of(' ') + 1);
}

std::string memory_text(Gpus gpus) {
  std::vector<std::string> parts;
  const auto where = [gpus](const analysis::GpuSpread& spread) {
    return spread.min == spread.max || gpus.size() == 1 ? "" : " (" + ranks_text(spread.highest->ranks) + ")";
  };
  if (const auto used = spread_of(gpus, &GpuReport::memory_used_bytes)) {
    const auto total = used->highest->memory_total_bytes;
    parts.push_back(fmt::format("at most {}{} in use{}", bytes_text(used->max),
                                total ? " of " + bytes_text(*total) : "", where(*used)));
  }
  if (const auto peak = spread_of(gpus, &GpuReport::peak_allocated_bytes)) {
    parts.push_back(fmt::format("PyTorch's tensors peaked at {}{}", bytes_text(peak->max), where(*peak)));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string energy_text(const analysis::Report& report) {
  const auto energy = spread_of(report.gpus, &GpuReport::energy_j);
  if (!energy || energy->count < static_cast<double>(report.gpus.size())) return {};
  constexpr double joules_per_kwh = 3.6e6;
  const std::string total = energy->sum < joules_per_kwh ? number_text(energy->sum / 1e3) + " kJ"
                                                         : number_text(energy->sum / joules_per_kwh) + " kWh";
  return report.joules_per_sample ? total + ", " + number_text(*report.joules_per_sample) + " J a sample" : total;
}

std::string mfu_text(const analysis::Mfu& mfu) {
  return fmt::format(
      "{}: {} TFLOP/s of a {} peak of {}", percent_text(mfu.share()), number_text(mfu.flops_per_s / 1e12),
      mfu.dtype.empty() ? "given" : fmt::format("dense {}", mfu.dtype), number_text(mfu.peak_per_s / 1e12));
}

}  // namespace

std::vector<std::pair<std::string_view, std::string>> gpu_lines(const analysis::Report& report) {
  std::vector<std::pair<std::string_view, std::string>> lines;
  if (!report.gpus.empty()) {
    lines = {{"GPU", load_text(report)}, {"Memory", memory_text(report.gpus)}, {"Energy", energy_text(report)}};
  }
  if (report.mfu) lines.emplace_back("MFU", mfu_text(*report.mfu));
  std::erase_if(lines, [](const auto& line) { return line.second.empty(); });
  return lines;
}

}  // namespace stepwatch::output
