#include "tracer.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "../frame_layout.hpp"
#include "log/torch_names.hpp"
#include "session/activity.hpp"
#include "session/marks.hpp"
#include "session/training_thread.hpp"

namespace stepwatch::python::tracing {
namespace {

namespace nb = nanobind;
using Owner = log::Code::Owner;
using Role = log::Code::Role;

/// Hashing these runs none of the job's code.
bool is_plain(PyObject* value) {
  if (PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyUnicode_CheckExact(value)) return true;
  return value == Py_None || PyBool_Check(value) ||
         std::ranges::count(torch_names::plain_types, Py_TYPE(value)->tp_name) > 0;
}

/// Zero unless they are all plain, apart from the module of a method.
std::uint32_t hash_of_arguments(PyFrameObject* frame, const Function& function, bool is_method) {
  if (function.takes_more || (is_method && function.code.role == Role::forward && function.arguments == 1)) return 0;
  std::size_t hash = 0;
  for (int i = is_method ? 1 : 0; i < function.arguments; ++i) {
    PyObject* const value = layout::value_at(frame, i);
    if (value == nullptr || !is_plain(value)) return 0;
    hash = (31 * hash) + static_cast<std::size_t>(PyObject_Hash(value));
  }
  return static_cast<std::uint32_t>(hash % std::numeric_limits<std::uint32_t>::max()) + 1;
}

}  // namespace

Tracer::Tracer(const Torch& torch, nb::handle node_hook, std::int64_t allowed_ns, bool is_surveyed)
    : torch_(&torch), builder_(allowed_ns), names_(torch, builder_.trace()), graph_(torch, node_hook) {
  session::Trace& trace = builder_.trace();
  trace.is_surveyed = is_surveyed;
  trace.graph.is_on_gpu = session::gpu_framework.load() != nullptr;
  if (is_surveyed) surveyor_.emplace(torch, trace.graph);
}

Tracer::Thread* Tracer::this_thread() {
  const auto found = std::ranges::find(threads_, PyThreadState_Get(), &Thread::state);
  return found == threads_.end() ? nullptr : &*found;
}

void Tracer::follow_this_thread() {
  Thread* thread = this_thread();
  if (thread == nullptr) {
    thread = &threads_.emplace_back();
    thread->state = PyThreadState_Get();
    thread->levels.emplace_back();
  }
  builder_.wake();
  read_stack(*thread, PyEval_GetFrame());
  move(*thread);
}

/// The levels that are still on the stack stay as they are.
void Tracer::read_stack(Thread& thread, PyFrameObject* innermost) {
  std::vector<PyFrameObject*> frames;
  for (PyFrameObject* frame = innermost; frame != nullptr;) {
    frames.push_back(frame);
    frame = PyFrame_GetBack(frame);
    Py_XDECREF(frame);  // It is running, so Python holds it too.
  }
  std::size_t depth = 1;
  for (PyFrameObject* frame : std::views::reverse(frames)) {
    const bool is_known = depth < thread.levels.size() && thread.levels[depth].frame == frame &&
                          thread.levels[depth].function == &names_.function_of(frame);
    if (!is_known) {
      thread.levels.resize(depth);
      push(thread, frame);
    }
    ++depth;
  }
  thread.levels.resize(depth);
}

void Tracer::push(Thread& thread, PyFrameObject* frame) {
  const Function& function = names_.function_of(frame);
  const log::Code& code = function.code;
  const Level& outer = thread.levels.back();
  Level level{.frame = frame,
              .function = &function,
              .blame = outer.blame,
              .place = outer.place,
              .resting_place = {},
              .caller = outer.place.call,
              .plain_arguments = outer.plain_arguments,
              .is_one_operation = outer.is_one_operation};
  const int line = PyFrame_GetLineNumber(frame);
  level.is_blamed = level.blame.enter(code, line);

  level.is_near_blame = level.is_blamed || (outer.is_near_blame && code.role == Role::passing);

  const bool may_be_method = function.arguments > 0 && (level.is_blamed || code.role == Role::forward);
  if (const std::uint32_t module = may_be_method ? names_.module_of(layout::value_at(frame, 0)) : 0; module != 0) {
    level.place.module = module;
    level.is_one_operation = false;
  }
  if (code.role == Role::engine) level.place.pass = log::Pass::backward;
  if (code.role == Role::checkpoint && level.place.pass == log::Pass::backward) level.place.pass = log::Pass::recompute;

  const bool is_foreign = code.owner != Owner::torch && code.owner != Owner::own;
  if (level.is_blamed) {
    level.is_one_operation = false;
    level.place.call = names_.call(level.caller, function, line);
    level.place.operation = 0;
  } else if (code.role == Role::anomaly || (is_foreign && outer.is_near_blame && code.role != Role::passing)) {
    // The name of a library's function says more than its insides do.
    level.is_one_operation = true;
    level.place.operation = names_.operation(code.role == Role::anomaly ? log::anomaly_detection : function.name);
    builder_.count_call(level.place);
  }
  level.resting_place = level.place;
  thread.levels.push_back(level);
}

void Tracer::on_call(Thread& thread, PyFrameObject* frame) {
  push(thread, frame);
  move(thread);
  Level& level = thread.levels.back();
  const Function& function = *level.function;
  if (function.code.role == Role::engine) begin_pass(thread, frame);
  // Only within a module, since a function around the whole step may take no arguments at all.
  if (surveyor_ && level.is_blamed && level.place.module != 0 && function.code.role != Role::comprehension) {
    const bool is_method = function.arguments > 0 && names_.module_of(layout::value_at(frame, 0)) != 0;
    if (const std::uint32_t hash = hash_of_arguments(frame, function, is_method)) level.plain_arguments = hash;
  }
}

/// A line of a comprehension is a run of the line that holds it.
void Tracer::on_line(Thread& thread, int line) {
  Level& level = thread.levels.back();
  if (level.is_blamed) {
    level.resting_place.call = names_.call(level.caller, *level.function, line);
    level.blame.enter(level.function->code, line);
  }
  level.place = level.resting_place;
  builder_.count_call(level.place);
  if (!surveyor_) return;
  if (level.place == thread.place) end_run(thread);
  if (level.plain_arguments != 0) builder_.trace().plain_arguments[level.place.call] = level.plain_arguments;
}

void Tracer::on_event(PyFrameObject* frame, int what, PyObject* argument) {
  Thread& thread = *this_thread();
  if (what == PyTrace_CALL) {
    on_call(thread, frame);
    return;
  }
  if (thread.levels.back().frame != frame) read_stack(thread, frame);
  Level& level = thread.levels.back();
  if (what == PyTrace_RETURN) {
    thread.levels.pop_back();
  } else if (what == PyTrace_LINE) {
    const log::Code& code = level.function->code;
    if (!level.is_blamed && (code.role != Role::comprehension || code.owner != Owner::own)) return;
    on_line(thread, PyFrame_GetLineNumber(frame));
  } else if (what != PyTrace_C_CALL) {
    level.place = level.resting_place;
  } else if (!level.is_one_operation) {
    level.place.operation = names_.operation_of_builtin(argument);
    builder_.count_call(level.place);
  }
  move(thread);
}

void Tracer::doze() {
  move_to(*this_thread(), {});
  builder_.doze();
}

void Tracer::end_run(Thread& thread) {
  const auto next = number_from(PyObject_CallNoArgs(torch_->next_sequence_number.ptr()));
  if (!next || !thread.origins.leave(thread.place, *next)) return;
  builder_.note_progress();
  if (surveyor_) builder_.trace().node_makers.insert({thread.place.call, thread.place.operation});
}

void Tracer::move_to(Thread& thread, const session::Place& place) {
  if (place != thread.place) {
    end_run(thread);
    thread.place = place;
  }
  builder_.move_to(place);
}

/// On a GPU, autograd's threads make nodes too: in recomputing, and with `create_graph`.
const session::Place* Tracer::origin_of(std::uint64_t number, const Thread& likeliest) const {
  const session::Place* origin = likeliest.origins.origin_of(number);
  for (auto other = threads_.begin(); origin == nullptr && other != threads_.end(); ++other) {
    origin = other->origins.origin_of(number);
  }
  return origin;
}

void Tracer::begin_pass(Thread& thread, PyFrameObject* frame) {
  Level& level = thread.levels.back();
  level.is_one_operation = true;
  if (!tolerate(PyObject_CallNoArgs(torch_->is_traced_by_torch.ptr())).is(Py_False)) {
    doze();
    return;
  }
  const auto place_node = [&](PyObject* node, const session::Place* origin) -> std::optional<session::Place> {
    if (builder_.is_over_budget_now()) return std::nullopt;
    session::Place place = origin != nullptr ? *origin : level.place;
    place.pass = log::Pass::backward;
    if (origin == nullptr) {
      place.operation = names_.operation(log::untraced_graph);
    } else if (place.operation == 0) {
      place.operation = names_.operation_of_node(node);
      builder_.count_call(place);
    }
    // A library's call that makes nodes and runs the pass too, as DeepSpeed's, has much in its time that isn't theirs.
    const bool is_callers = place.call == level.place.call && place.operation == level.place.operation;
    if (surveyor_ && origin != nullptr && !is_callers) surveyor_->add(node, *origin, place.operation);
    return place;
  };
  // The walk's many objects would bring a full collection forward.
  const bool was_collecting = PyGC_Disable() != 0;
  if (surveyor_) {
    surveyor_->begin_pass(!tolerate(PyObject_CallNoArgs(torch_->current_node.ptr())).is_none(),
                          (session::open_activities & bits(session::Activity::backward)) != 0);
  }
  graph_.add(layout::local_at(frame, 0), [&](std::uint64_t number) { return origin_of(number, thread); }, place_node);
  if (surveyor_) surveyor_->end_pass();
  if (was_collecting) PyGC_Enable();
}

bool Tracer::on_node() {
  const session::Place* const place = builder_.is_dozing() ? nullptr : graph_.place_of_running_node();
  if (place == nullptr) return false;
  // A pass that another of the job's threads runs may have a node of the same number.
  if (!follows_this_thread() && !session::is_autograd_thread()) return false;
  if (!follows_this_thread()) follow_this_thread();
  Thread& thread = *this_thread();
  Level& level = thread.levels.back();
  level.place = *place;
  level.blame = threads_.front().levels.back().blame;
  level.is_one_operation = true;
  builder_.note_progress();
  move(thread);
  return true;
}

void Tracer::on_opaque_call(std::string_view operation) {
  Thread& thread = *this_thread();
  session::Place& place = thread.levels.back().place;
  place.operation = names_.operation(operation);
  builder_.count_call(place);
  move(thread);
}

void Tracer::on_collection(bool is_collecting) {
  builder_.set_collecting(is_collecting);
  move(*this_thread());
}

}  // namespace stepwatch::python::tracing
