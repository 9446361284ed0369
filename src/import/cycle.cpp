#include "import/cycle.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "import/device_work.hpp"
#include "import/host_phases.hpp"
#include "log/collective.hpp"
#include "log/gauges.hpp"

namespace stepwatch::importer {
namespace {

using log::Kind;
using log::Phase;
using Edges = std::vector<Cycle::Edge>;

Cycle::Edge edge_at(std::int64_t time_ns, Kind kind, std::uint64_t value = 0) {
  return {.event = {.time_ns = time_ns, .kind = kind, .value = value}, .device_ns = time_ns};
}

/// At one instant, spans end, inner ones first; then the step does; then spans begin, outer ones first.
Edges edges_of(const HostPhases& host) {
  using Order = std::tuple<std::int64_t, int, std::int64_t>;
  std::vector<std::pair<Order, Cycle::Edge>> ordered;
  const auto add = [&ordered](int turn, std::int64_t tie, const Cycle::Edge& edge) {
    ordered.emplace_back(Order{edge.event.time_ns, turn, tie}, edge);
  };
  // A log's first step begins with its first phase.
  add(0, 0, edge_at(host.time().begin_ns, Kind::phase_begin, index_of(Phase::other)));
  add(0, 0, edge_at(host.time().begin_ns, Kind::phase_end, index_of(Phase::other)));
  for (const Span& step : host.steps) {
    add(2, 0, edge_at(step.time.end_ns, Kind::step, static_cast<std::uint64_t>(step.number)));
  }
  for (const auto& [time, number, track, role, name] : host.spans) {
    const auto value = static_cast<std::uint64_t>(number);
    add(1, -time.begin_ns, edge_at(time.end_ns, role == Role::phase ? Kind::phase_end : Kind::scope_end, value));
    add(3, -time.end_ns, edge_at(time.begin_ns, role == Role::phase ? Kind::phase_begin : Kind::scope_begin, value));
  }
  std::ranges::stable_sort(ordered, {}, &std::pair<Order, Cycle::Edge>::first);
  Edges edges;
  edges.reserve(ordered.size());
  for (const auto& [order, edge] : ordered) edges.push_back(edge);
  return edges;
}

/// Gives each edge its time on the GPU, and puts the GPU's waits for collectives between them.
Edges placed_on(const DeviceWork& work, const Edges& on_host) {
  std::span<const Interval> waits = work.waits();
  Edges edges;
  for (Cycle::Edge edge : on_host) {
    edge.device_ns = work.reached_ns(edge.event.time_ns);
    for (; !waits.empty() && waits.front().end_ns <= edge.device_ns; waits = waits.subspan(1)) {
      if (edges.empty()) continue;  // It was before the first step.
      for (const auto& [kind, time_ns] :
           {std::pair{Kind::phase_begin, waits.front().begin_ns}, {Kind::phase_end, waits.front().end_ns}}) {
        edges.push_back(edge_at(std::min(time_ns, edge.event.time_ns), kind, index_of(Phase::communication)));
        edges.back().device_ns = time_ns;
      }
    }
    edges.push_back(edge);
  }
  return edges;
}

/// A reading stands for the time since the one before it, so each step has one at either end.
std::vector<log::Event> utilization_by_step(const DeviceWork& work, const Edges& edges) {
  std::vector<log::Event> readings;
  Interval step{.begin_ns = 0, .end_ns = edges.front().device_ns};
  for (const Cycle::Edge& edge : edges) {
    if (edge.event.kind != Kind::step || edge.device_ns == step.end_ns) continue;
    step = {.begin_ns = step.end_ns, .end_ns = edge.device_ns};
    const double share = static_cast<double>(work.busy_ns(step)) / static_cast<double>(step.length_ns());
    const auto percent = static_cast<std::uint64_t>(std::llround(100 * share));
    for (const std::int64_t time_ns : {step.begin_ns + 1, step.end_ns}) {
      readings.push_back(
          {.time_ns = time_ns, .kind = Kind::gauge, .value = gauge_value(log::Gauge::gpu_utilization, percent)});
    }
  }
  return readings;
}

void describe_device(const Trace& trace, std::uint32_t device, log::Properties& properties) {
  constexpr const char* reason = "It isn't read from a trace.";
  properties[log::key::gpu_failure] = reason;
  properties[std::string{log::key::unsampled_prefix}.append(name_of(log::Gauge::torch_peak_allocated))] = reason;
  if (const auto found = trace.devices.find(device); found != trace.devices.end()) {
    properties[log::key::gpu_name] = found->second.name;
    properties[log::key::gpu_memory_total_kib] = std::to_string(found->second.memory_bytes / 1024);
  }
}

void explain_missing_phases(const HostPhases& host, log::Properties& properties) {
  for (const auto& [phase, what] : {std::pair{Phase::data, "no DataLoader on the stepping thread"},
                                    {Phase::forward, "no operation that was differentiated"}}) {
    if (std::ranges::find(host.spans, std::optional{phase}, phase_of) != host.spans.end()) continue;
    const std::string name{name_of(phase)};
    properties[std::string{log::key::unhooked_prefix} + name] =
        "The trace shows " + std::string{what} + ". Mark the phase with record_function(\"" + name + "\").";
  }
}

}  // namespace

Cycle cycle_of(const Trace& trace) {
  const HostPhases host = host_phases_of(trace);
  const std::int64_t origin_ns = host.time().begin_ns;
  Cycle cycle;
  for (const Span& step : host.steps) cycle.step_numbers.push_back(step.number);
  cycle.edges = edges_of(host);
  cycle.scope_names = trace.scope_names;
  constexpr std::int64_t latest_base_ns = std::int64_t{1} << 62U;
  cycle.properties = {{log::key::imported_from, "torch.profiler"},
                      {log::key::host, trace.host},
                      {log::key::origin_unix_ns,
                       std::to_string(std::clamp<std::int64_t>(trace.base_unix_ns, 0, latest_base_ns) + origin_ns)}};
  explain_missing_phases(host, cycle.properties);
  for (std::size_t number = 0; const auto& [description, backend, ranks] : trace.groups) {
    cycle.properties[std::string{log::key::group_prefix} + std::to_string(++number)] =
        log::group_text({}, description, backend, ranks);
  }
  if (!host.is_scheduled) cycle.properties[log::key::unscheduled] = "1";
  const std::vector<BlockingCall> calls = blocking_calls_of(trace, host);
  cycle.gpu_waits = waits_by_step(calls, host);
  const auto work = DeviceWork::of(trace, host.steps.front().time, calls);
  cycle.lines = lines_of(trace, host, work);
  if (work) {
    cycle.device = work->device();
    cycle.edges = placed_on(*work, cycle.edges);
    cycle.gauges = utilization_by_step(*work, cycle.edges);
    cycle.gpu_unseen_ns =
        work->unseen_ns({.begin_ns = cycle.edges.front().device_ns, .end_ns = cycle.edges.back().device_ns});
    describe_device(trace, work->device(), cycle.properties);
  }

  // What the GPU still had to do for earlier steps belongs to no step here.
  const std::int64_t begin_ns = cycle.edges.front().device_ns;
  for (Cycle::Edge& edge : cycle.edges) {
    edge.event.time_ns -= begin_ns;
    edge.device_ns -= begin_ns;
  }
  for (log::Event& reading : cycle.gauges) reading.time_ns -= begin_ns;
  cycle.length_ns = cycle.edges.back().device_ns;
  return cycle;
}

}  // namespace stepwatch::importer
