#include "log/step_trace.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.hpp"
#include "log/torch_names.hpp"

namespace stepwatch::log {
namespace {

/// Entries are kept until they cover this much of their phase, within these numbers for a phase.
constexpr double covered_share = 0.99;
constexpr std::size_t min_entries = 24;
constexpr std::size_t max_entries = 1000;

std::string microseconds_text(std::int64_t ns) { return std::to_string((ns + 500) / 1000); }
std::int64_t take_nanoseconds(std::string_view& text, char separator) {
  return std::int64_t{1000} * take_number(text, separator);
}

}  // namespace

std::string module_text(const Module& module) {
  return std::to_string(module.parent) + ' ' + std::to_string(module.count) + '\n' + as_line(module.class_name) +
         module.name;
}

std::optional<Module> parse_module(std::string_view text) {
  Module module;
  module.parent = take_number(text, ' ');
  module.count = take_number(text, '\n');
  module.class_name = take_until(text, '\n');
  module.name = text;
  return module.name.empty() ? std::nullopt : std::optional{module};
}

std::string trace_text(const StepTrace& trace) {
  std::string text = microseconds_text(trace.added_ns) + '\n';
  for (const auto& [site, module, phase, pass, cost] : trace.entries) {
    for (const std::size_t number : {std::size_t{site}, std::size_t{module}, index_of(phase)}) {
      text += std::to_string(number) + ' ';
    }
    text +=
        std::to_string(static_cast<int>(pass)) + ' ' + std::to_string(cost.calls) + ' ' + microseconds_text(cost.ns);
    if (cost.gpu_ns > 0 || cost.blocked_ns > 0) {
      text += ' ' + microseconds_text(cost.gpu_ns) + ' ' + microseconds_text(cost.blocked_ns);
    }
    text += '\n';
  }
  return text;
}

StepTrace parse_step_trace(std::string_view text) {
  StepTrace trace{.added_ns = take_nanoseconds(text, '\n'), .entries = {}};
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    TraceEntry entry;
    entry.site = take_number(line, ' ');
    entry.module = take_number(line, ' ');
    const auto phase = phase_numbered(take_number(line, ' '));
    const std::uint32_t pass = take_number(line, ' ');
    if (!phase || pass > static_cast<std::uint32_t>(Pass::recompute)) continue;
    entry.phase = *phase;
    entry.pass = static_cast<Pass>(pass);
    entry.cost.calls = take_number(line, ' ');
    for (std::int64_t* ns : {&entry.cost.ns, &entry.cost.gpu_ns, &entry.cost.blocked_ns}) {
      *ns = take_nanoseconds(line, ' ');
    }
    trace.entries.push_back(entry);
  }
  trace.entries.shrink_to_fit();
  return trace;
}

std::string_view without_entries(std::string_view text) { return text.substr(0, text.find('\n') + 1); }

std::string operation_of_node(std::string_view node_name) {
  std::string name;
  for (const char c : node_name.substr(0, node_name.rfind(torch_names::trace::backward_node_suffix))) {
    if (c >= 'A' && c <= 'Z' && !name.empty()) name += '_';
    name += c;
  }
  return lowercase(name);
}

void keep_costliest(std::vector<TraceEntry>& entries) {
  // A line that blocks the host matters even if it takes none of the GPU's time.
  const auto weight = [](const TraceEntry& entry) { return std::max(entry.cost.ns, entry.cost.blocked_ns); };
  std::ranges::stable_sort(entries, std::greater{}, weight);
  std::array<double, phase_count> uncovered_ns{};
  std::array<std::size_t, phase_count> kept{};
  for (const TraceEntry& entry : entries) {
    uncovered_ns[index_of(entry.phase)] += covered_share * static_cast<double>(entry.cost.ns);
  }
  std::vector<TraceEntry> costliest;
  for (const TraceEntry& entry : entries) {
    const std::size_t phase = index_of(entry.phase);
    if (kept[phase] >= (uncovered_ns[phase] > 0 ? max_entries : min_entries)) continue;
    ++kept[phase];
    uncovered_ns[phase] -= static_cast<double>(entry.cost.ns);
    costliest.push_back(entry);
  }
  entries = std::move(costliest);
}

}  // namespace stepwatch::log
