// PyTorch has no span around a forward or a backward pass, nor around a wait for a collective. They are made here,
// from the operations inside them.
#include "import/host_phases.hpp"

#include <algorithm>
#include <unordered_map>

#include "import/steps.hpp"
#include "log/phases.hpp"

namespace stepwatch::importer {
namespace {

using log::Phase;
using log::PhaseRole;

/// Python takes less than this between two operations, so a longer silence during a collective is a wait for it.
constexpr std::int64_t shortest_wait_ns = 200'000;

Span phase_span(Phase phase, Interval time) {
  return {.time = time, .number = static_cast<std::int64_t>(index_of(phase)), .role = Role::phase};
}

template <typename Test>
Times times_where(const Trace& trace, Test test) {
  std::vector<Interval> intervals;
  for (const Span& span : trace.spans) {
    if (test(span)) intervals.push_back(span.time);
  }
  return union_of(std::move(intervals));
}

/// The operations that made a node which a backward pass then ran. Those that make none carry the next node's number.
std::unordered_map<std::int64_t, const Span*> differentiated_operations(const Trace& trace, std::uint32_t thread) {
  const Times backward = times_where(trace, is_backward);
  std::unordered_map<std::int64_t, const Span*> operations;
  for (const Span& span : trace.spans) {
    if (is_backward(span) && span.number >= 0) operations[span.number] = nullptr;
  }
  for (const Span& span : trace.spans) {
    if (span.role != Role::operation || span.track != thread) continue;
    const auto found = operations.find(span.number);
    if (found != operations.end() && interval_at(backward, span.time.begin_ns) == nullptr) found->second = &span;
  }
  return operations;
}

/// These happen in the middle of a pass, too.
bool may_interrupt_a_pass(const Span& span) {
  return is_phase_with(span, PhaseRole::wait, PhaseRole::pause, PhaseRole::one_off);
}

/// A pass lasts from its first operation to its last, and ends when the thread turns to something else.
void add_passes(const Trace& trace, std::uint32_t thread, std::vector<Span>& spans) {
  const auto operations = differentiated_operations(trace, thread);
  Phase open = Phase::other;
  const auto extend = [&](Phase phase, Interval time) {
    if (open != phase) spans.push_back(phase_span(phase, time));
    spans.back().time.end_ns = std::max(spans.back().time.end_ns, time.end_ns);
    open = phase;
  };
  for (const Span& span : trace.spans) {
    if (is_backward(span)) {
      extend(Phase::backward, span.time);
    } else if (span.role == Role::operation) {
      const auto found = operations.find(span.number);
      if (found != operations.end() && found->second == &span) extend(Phase::forward, span.time);
    } else if (span.role == Role::step || span.role == Role::zero_grad || span.role == Role::hand_over ||
               (span.role == Role::phase && span.track == thread && !may_interrupt_a_pass(span))) {
      open = Phase::other;
    }
  }
}

/// Collectives on the CPU run on threads of their own, and cost only while the training has nothing to do.
void add_waits(const Trace& trace, std::uint32_t thread, std::vector<Span>& spans) {
  const Times collectives = times_where(trace, [](const Span& span) { return span.role == Role::host_collective; });
  if (collectives.empty()) return;
  const Times working = times_where(trace, [thread](const Span& span) {
    const bool is_work = span.role == Role::operation || phase_of(span) == Phase::checkpoint ||
                         is_phase_with(span, PhaseRole::input, PhaseRole::pause, PhaseRole::one_off);
    return span.role == Role::backward_node || (is_work && span.track == thread);
  });
  for (const Interval& wait : difference(collectives, working)) {
    if (wait.length_ns() >= shortest_wait_ns) spans.push_back(phase_span(Phase::communication, wait));
  }
}

}  // namespace

HostPhases host_phases_of(const Trace& trace) {
  const std::uint32_t thread = stepping_thread(trace);
  HostPhases host{.thread = thread, .steps = {}, .spans = {}};
  for (const Span& span : trace.spans) {
    const bool is_own = (span.role == Role::phase || span.role == Role::scope) && span.track == thread;
    if (is_own || phase_of(span) == Phase::gc) host.spans.push_back(span);
  }
  add_passes(trace, thread, host.spans);
  add_waits(trace, thread, host.spans);
  host.steps = profiler_steps(trace, host.spans);
  host.is_scheduled = !host.steps.empty();
  if (!host.is_scheduled) host.steps = optimizer_steps(trace, host.spans);

  const Interval time = host.time();
  for (Span& span : host.spans) {
    span.time = {.begin_ns = std::max(span.time.begin_ns, time.begin_ns),
                 .end_ns = std::min(span.time.end_ns, time.end_ns)};
  }
  std::erase_if(host.spans, [](const Span& span) { return span.time.length_ns() <= 0; });
  return host;
}

std::set<std::uint32_t> training_threads(const Trace& trace, std::uint32_t stepping) {
  std::set<std::uint32_t> threads{stepping};
  for (const Span& span : trace.spans) {
    if (is_backward(span)) threads.insert(span.track);
  }
  return threads;
}

}  // namespace stepwatch::importer
