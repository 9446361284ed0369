#include "import/steps.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/statistics.hpp"
#include "log/step_detector.hpp"
#include "log/torch_names.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::importer {
namespace {

using log::Phase;

/// CycleGAN and SAC have up to this many. More updates on a batch are one optimizer's, going over it again.
constexpr std::size_t max_optimizers = 4;

bool is_update(const Trace& trace, const Span& span) {
  return phase_of(span) == Phase::optimizer && trace.names[span.name].starts_with(torch_names::trace::update_prefix);
}

/// The profiler opens a step after the last `step()` too, which holds only the end of the loop.
void drop_empty_last_step(std::span<const Span> phases, std::vector<Span>& steps) {
  const auto trains_in = [phases](const Span& step) {
    return std::ranges::any_of(phases, [&step](const Span& span) {
      return is_phase_with(span, log::PhaseRole::compute) && span.time.begin_ns >= step.time.begin_ns &&
             span.time.begin_ns < step.time.end_ns;
    });
  };
  if (steps.size() < 2 || trains_in(steps.back())) return;
  const Span& before = steps[steps.size() - 2];
  constexpr std::int64_t empty_step_divisor = 10;  // Where nothing is known as training, only its length can tell.
  if (trains_in(before) || steps.back().time.length_ns() < before.time.length_ns() / empty_step_divisor) {
    steps.pop_back();
  }
}

struct Update {
  Span span;
  // Since the update before it.
  bool follows_batch = false;
  bool follows_backward = false;
};

/// One within another, as when an optimizer wraps one, is part of it. `phases` are by their beginning.
std::vector<Update> outermost_updates(const Trace& trace, std::span<const Span> phases) {
  std::vector<Update> updates;
  Update next;
  for (const Span& span : phases) {
    if (!updates.empty() && span.time.begin_ns < updates.back().span.time.end_ns) continue;
    next.follows_batch = next.follows_batch || phase_of(span) == Phase::data;
    next.follows_backward = next.follows_backward || phase_of(span) == Phase::backward;
    if (!is_update(trace, span)) continue;
    next.span = span;
    updates.push_back(std::exchange(next, {}));
  }
  return updates;
}

/// A trace names only an optimizer's class. So those of one class are told apart by their turn since the last batch
/// or, where batches don't pace the loop, since the last backward pass. Null if neither does.
bool Update::* start_of_turns(std::span<const Update> updates) {
  for (const auto follows : {&Update::follows_batch, &Update::follows_backward}) {
    const auto starts = static_cast<std::size_t>(std::ranges::count(updates, true, follows));
    if (starts > 1 && updates.size() <= starts * max_optimizers) return follows;
  }
  return nullptr;
}

}  // namespace

std::uint32_t stepping_thread(const Trace& trace) {
  std::map<std::uint32_t, double> updates;
  for (const Span& span : trace.spans) {
    if (span.role == Role::step) return span.track;
    if (is_update(trace, span) && span.time.length_ns() > 0) ++updates[span.track];
  }
  if (updates.empty()) {
    throw Error(
        "it has no ProfilerStep#N spans and no optimizer's step; give torch.profiler.profile() CPU activities and a "
        "schedule, and call its step() after each iteration");
  }
  return max_by_value(updates)->first;
}

std::vector<Span> profiler_steps(const Trace& trace, std::span<const Span> phases) {
  std::vector<Span> steps;
  for (const Span& span : trace.spans) {
    if (span.role != Role::step) continue;
    if (!steps.empty() && span.number <= steps.back().number) {
      throw Error("ProfilerStep#" + std::to_string(span.number) + " follows #" + std::to_string(steps.back().number) +
                  ", as when traces are merged; give each process's own trace");
    }
    if (!steps.empty()) steps.back().time.end_ns = span.time.begin_ns;
    steps.push_back(span);
  }
  drop_empty_last_step(phases, steps);
  return steps;
}

std::vector<Span> optimizer_steps(const Trace& trace, std::span<const Span> phases) {
  std::vector<Span> training;
  std::ranges::copy_if(phases, std::back_inserter(training), [](const Span& span) {
    return is_phase_with(span, log::PhaseRole::input, log::PhaseRole::compute) && span.time.length_ns() > 0;
  });
  std::ranges::sort(training, {}, outer_first);
  const std::vector<Update> updates = outermost_updates(trace, training);
  const auto starts_turns = start_of_turns(updates);

  std::vector<Span> steps;
  log::StepDetector detector;
  std::map<std::uint16_t, std::uint64_t> turns;  // By class.
  for (const Update& update : updates) {
    if (starts_turns == nullptr || update.*starts_turns) turns.clear();
    if (update.follows_batch) detector.note_batch();
    detector.add(log::Kind::update_begin, (turns[update.span.name]++ << 16U) | update.span.name);
    const auto end = detector.add(log::Kind::update_end, static_cast<std::uint64_t>(log::Outcome::returned));
    if (!end || !end->extends_last) {
      const std::int64_t begin_ns = steps.empty() ? training.front().time.begin_ns : steps.back().time.end_ns;
      steps.push_back({.time = {.begin_ns = begin_ns}, .number = std::ssize(steps) + 1, .role = Role::step});
    }
    steps.back().time.end_ns = update.span.time.end_ns;
  }
  return steps;
}

}  // namespace stepwatch::importer
