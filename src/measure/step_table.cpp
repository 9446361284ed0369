#include "measure/step_table.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "measure/readings.hpp"

namespace stepwatch::analysis {
namespace {

std::optional<std::int64_t> cell(Count count) {
  return count.is_known() ? std::optional<std::int64_t>{std::llround(count.or_zero())} : std::nullopt;
}

void fill_row(const Process& process, std::size_t index, const std::vector<std::string>& scopes, StepRow& row) {
  const Timeline& timeline = process.timeline;
  const Step& step = timeline.steps[index];
  row.step = timeline.number(index);
  row.warmup = index < process.warmup;
  row.step_ms = static_cast<double>(timeline.duration_ns(index)) / 1e6;
  row.samples = cell(step.counts.samples);
  row.tokens = cell(step.counts.tokens);
  std::ranges::transform(step.phase_s, row.phase_ms.begin(), [](float seconds) { return 1e3 * seconds; });
  const auto peak_kib = peak_allocated_kib(timeline, index);
  row.peak_allocated_bytes = peak_kib ? std::optional<std::int64_t>{std::llround(*peak_kib * 1024)} : std::nullopt;
  row.scope_ms.clear();
  for (const std::string& name : scopes) {
    const auto column = timeline.scope_s.find(name);
    row.scope_ms.push_back(column == timeline.scope_s.end() ? 0 : 1e3 * column->second[index]);
  }
}

}  // namespace

std::vector<std::string> step_scope_names(const Job& job) {
  std::set<std::string> names;
  for (const Rank& rank : job.ranks) {
    for (const Process& process : rank.processes) {
      for (const auto& [name, column] : process.timeline.scope_s) names.insert(name);
    }
  }
  return {names.begin(), names.end()};
}

void for_each_step_row(const Job& job, const std::function<void(const StepRow&)>& visit) {
  const std::vector<std::string> scopes = step_scope_names(job);
  StepRow row;
  for (const Rank& rank : job.ranks) {
    row.rank = rank.id;
    const std::int64_t zero_ns = rank.processes.front().timeline.first_step_begin_ns;
    for (std::size_t index = 0; index < rank.processes.size(); ++index) {
      const Process& process = rank.processes[index];
      row.restart = rank.attempt_of(index);
      for (std::size_t i = 0; i < process.timeline.steps.size(); ++i) {
        row.start_s = to_seconds(process.origin_ns + process.timeline.begin_ns(i) - zero_ns);
        fill_row(process, i, scopes, row);
        visit(row);
      }
    }
  }
}

}  // namespace stepwatch::analysis
