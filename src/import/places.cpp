#include "import/places.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "import/host_phases.hpp"
#include "import/names.hpp"

namespace stepwatch::importer {
namespace {

/// Deeper calls count with their callers.
constexpr std::size_t max_call_depth = 256;

class PlaceFinder {
 public:
  PlaceFinder(const Trace& trace, std::uint32_t training_thread) : trace_(&trace), training_(training_thread) {}

  /// Takes all threads' spans by their beginning, the outer one first.
  void add(const Span& span) {
    Thread& thread = threads_[span.track];
    close_until(span.time.begin_ns, thread);
    if (thread.levels.size() >= max_call_depth) return;
    Level level = thread.levels.back();
    level.end_ns = std::min(level.end_ns, span.time.end_ns);
    bool is_call = false;
    if (is_backward(span)) {
      enter_node(span, thread, level);
    } else if (span.role == Role::python_call) {
      enter_call(span, level);
    } else {
      is_call = !std::exchange(level.is_one_operation, true);
      if (is_call) level.place.operation = span.name;
      if (span.number >= 0 && level.place.pass != log::Pass::backward) thread.origins[span.number] = level.place;
    }
    if (span.track != training_ && level.place.pass == log::Pass::forward) return;
    if (is_call || level.place != thread.levels.back().place) {
      places_.moves.push_back({.time_ns = span.time.begin_ns, .place = level.place, .is_call = is_call});
    }
    thread.levels.push_back(level);
  }

  Places finish() && {
    for (auto& [track, thread] : threads_) close_until(std::numeric_limits<std::int64_t>::max(), thread);
    std::ranges::stable_sort(places_.moves, {}, &Move::time_ns);
    return std::move(places_);
  }

 private:
  struct Level {
    std::int64_t end_ns = std::numeric_limits<std::int64_t>::max();
    log::Blame blame;
    Place place;
    bool is_one_operation = false;
  };
  struct Thread {
    std::vector<Level> levels{1};
    std::map<std::int64_t, Place> origins;  ///< By sequence number. The last operation that has one made the node.
    Place last_node{.pass = log::Pass::backward};
  };

  /// One of autograd's threads stays at its node until the next.
  void close_until(std::int64_t time_ns, Thread& thread) {
    while (thread.levels.size() > 1 && thread.levels.back().end_ns <= time_ns) {
      const Level ended = thread.levels.back();
      thread.levels.pop_back();
      const Place& place = thread.levels.back().place;
      const bool leaves_node = ended.place.pass == log::Pass::backward && place.pass == log::Pass::forward;
      if (place != ended.place && !leaves_node) places_.moves.push_back({.time_ns = ended.end_ns, .place = place});
    }
  }

  /// A node within another is of a forward that its own thread has just recomputed.
  void enter_node(const Span& span, Thread& thread, Level& level) {
    for (const Thread* producer : {&thread, &threads_[training_]}) {
      const auto origin = producer->origins.find(span.number);
      const bool may_have_made = producer == &threads_[training_] || level.place.pass == log::Pass::recompute;
      if (origin == producer->origins.end() || !may_have_made) continue;
      thread.last_node = origin->second;
      thread.last_node.pass = log::Pass::backward;
      break;
    }
    // The task has chosen for the node within it.
    if (span.role == Role::backward_task || level.place.pass != log::Pass::backward) level.place = thread.last_node;
    level.blame = threads_[training_].levels.back().blame;
    level.is_one_operation = true;
  }

  void enter_call(const Span& span, Level& level) {
    const std::string& name = trace_->names[span.name];
    if (const auto class_name = module_class_in(name)) {
      level.place.module = module_of(span.name, *class_name, level.place.module);
      level.is_one_operation = false;
      return;
    }
    auto [known, is_new] = functions_.try_emplace(span.name);
    if (is_new) known->second = function_in(name);
    if (!known->second) return;
    const auto& [frame, code] = *known->second;
    if (code.role == log::Code::Role::checkpoint && level.place.pass == log::Pass::backward) {
      level.place.pass = log::Pass::recompute;
    }
    if (!level.blame.enter(code, frame.line)) return;
    const auto [call, is_new_call] = calls_.try_emplace({level.place.call, span.name});
    if (is_new_call) call->second = places_.calls.add(level.place.call, frame);
    level.place.call = call->second;
    level.place.operation = 0;
    level.is_one_operation = false;
  }

  /// A trace tells a module's class and not its name, so those of one class within one parent fold.
  std::uint32_t module_of(std::uint16_t instance, std::string_view class_name, std::uint32_t parent) {
    const auto [known, is_new] = modules_by_instance_.try_emplace(instance);
    if (!is_new) return known->second;
    std::vector<log::Module>& modules = places_.modules;
    const auto [folded, is_first] = folded_modules_.try_emplace({parent, class_name}, modules.size());
    if (is_first) {
      modules.push_back({.parent = parent,
                         .count = 0,
                         .name = (parent == 0 ? "" : modules[parent].name + ".") + std::string{class_name},
                         .class_name = std::string{class_name}});
    }
    ++modules[folded->second].count;
    return known->second = folded->second;
  }

  const Trace* trace_;
  std::uint32_t training_;
  Places places_;
  std::map<std::uint32_t, Thread> threads_;
  std::map<std::uint16_t, std::optional<PythonFunction>> functions_;
  std::map<std::pair<std::uint32_t, std::uint16_t>, std::uint32_t> calls_;
  std::map<std::uint16_t, std::uint32_t> modules_by_instance_;
  std::map<std::pair<std::uint32_t, std::string_view>, std::uint32_t> folded_modules_;
};

}  // namespace

Places places_of(const Trace& trace, std::uint32_t training_thread) {
  const std::set<std::uint32_t> threads = training_threads(trace, training_thread);
  std::vector<const Span*> spans;
  for (const std::vector<Span>* list : {&trace.python_calls, &trace.spans}) {
    for (const Span& span : *list) {
      const bool is_work = span.role == Role::python_call || span.role == Role::operation || is_backward(span);
      if (is_work && threads.contains(span.track)) spans.push_back(&span);
    }
  }
  std::ranges::stable_sort(spans, {}, [](const Span* span) { return outer_first(*span); });
  PlaceFinder finder{trace, training_thread};
  for (const Span* span : spans) finder.add(*span);
  return std::move(finder).finish();
}

std::string_view operation_name(const Trace& trace, const Place& place) {
  const std::string_view name = trace.names[place.operation];
  return name.substr(name.rfind(':') + 1);
}

}  // namespace stepwatch::importer
