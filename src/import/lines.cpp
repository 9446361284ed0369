#include "import/lines.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "import/places.hpp"

namespace stepwatch::importer {
namespace {

/// More would tell the same.
constexpr std::size_t max_steps_with_lines = 20;

/// The innermost, at times that never go back.
class PhaseCursor {
 public:
  explicit PhaseCursor(const HostPhases& host) {
    std::ranges::copy_if(host.spans, std::back_inserter(spans_),
                         [](const Span& span) { return span.role == Role::phase; });
    std::ranges::sort(spans_, {}, outer_first);
  }

  log::Phase at(std::int64_t time_ns) {
    for (; next_ < spans_.size() && spans_[next_].time.begin_ns <= time_ns; ++next_) open_.push_back(&spans_[next_]);
    while (!open_.empty() && open_.back()->time.end_ns <= time_ns) open_.pop_back();
    return open_.empty() ? log::Phase::other : static_cast<log::Phase>(open_.back()->number);
  }

 private:
  std::vector<Span> spans_;
  std::size_t next_ = 0;
  std::vector<const Span*> open_;
};

/// On the common timeline, and without the GPU's waits for collectives.
log::Cost cost_of(Interval host, const std::optional<DeviceWork>& gpu) {
  if (!gpu) return {.ns = host.length_ns()};
  const Interval placed{.begin_ns = gpu->reached_ns(host.begin_ns), .end_ns = gpu->reached_ns(host.end_ns)};
  std::int64_t ns = placed.length_ns();
  for (const Interval& wait : overlapping(gpu->waits(), placed)) ns -= wait.length_ns();
  ns = std::max<std::int64_t>(ns, 0);
  return {.ns = ns, .gpu_ns = std::min(gpu->busy_ns(placed), ns), .blocked_ns = gpu->blocked_ns(host)};
}

}  // namespace

TracedLines lines_of(const Trace& trace, const HostPhases& host, const std::optional<DeviceWork>& gpu) {
  if (trace.python_calls.empty()) return {};
  Places places = places_of(trace, host.thread);
  TracedLines lines{.stacks = {}, .modules = std::move(places.modules), .steps = {}};
  std::map<std::pair<std::uint32_t, std::uint16_t>, std::uint32_t> stack_numbers;
  PhaseCursor phases{host};
  for (const Span& step : std::span{host.steps}.first(std::min(host.steps.size(), max_steps_with_lines))) {
    std::map<std::pair<Place, log::Phase>, log::Cost> costs;
    auto move = std::ranges::lower_bound(places.moves, step.time.begin_ns, {}, &Move::time_ns);
    for (; move != places.moves.end() && move->time_ns < step.time.end_ns; ++move) {
      const std::int64_t end_ns = std::next(move) == places.moves.end() ? move->time_ns : std::next(move)->time_ns;
      log::Cost cost = cost_of({.begin_ns = move->time_ns, .end_ns = std::min(end_ns, step.time.end_ns)}, gpu);
      cost.calls = move->is_call ? 1 : 0;
      if (move->place.call != 0) costs[{move->place, phases.at(move->time_ns)}] += cost;
    }
    std::vector<log::TraceEntry>& entries = lines.steps.emplace_back().entries;
    for (const auto& [key, cost] : costs) {
      const auto& [place, phase] = key;
      const auto [stack, is_new] = stack_numbers.try_emplace({place.call, place.operation}, lines.stacks.size());
      if (is_new) lines.stacks.push_back(places.calls.stack_of(place.call, std::string{operation_name(trace, place)}));
      entries.push_back(
          {.site = stack->second, .module = place.module, .phase = phase, .pass = place.pass, .cost = cost});
    }
    log::keep_costliest(entries);
  }
  return lines;
}

}  // namespace stepwatch::importer
