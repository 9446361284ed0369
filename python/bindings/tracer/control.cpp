#include "control.hpp"

#include <pthread.h>

#include <memory>
#include <utility>

#include "../activity.hpp"
#include "../frame_layout.hpp"
#include "../inspection.hpp"
#include "../step_listener.hpp"
#include "lone_optimizers.hpp"
#include "record/clock.hpp"
#include "record/environment.hpp"
#include "record/record.hpp"
#include "session/detail/schedule.hpp"
#include "session/training_thread.hpp"
#include "tracer.hpp"

namespace stepwatch::python::tracing {
namespace {

namespace nb = nanobind;

// Python's lock guards these. None is ever destroyed: a thread may be in a hook while the process exits.
const Torch* torch_parts = nullptr;
PyObject* shared_node_hook = nullptr;
session::TraceSchedule* schedule = nullptr;
Tracer* tracer = nullptr;
const PyThreadState* traced_thread = nullptr;
/// The tracer is at work. It lets go of the lock to queue a mark, and what it allocates may start a collection.
bool is_busy = false;
bool is_spoiled = false;  ///< The step can no longer be traced whole.

STEPWATCH_DETAIL_FAST_TLS constinit thread_local unsigned pauses = 0;

int on_trace_event(PyObject* /*unused*/, PyFrameObject* frame, int what, PyObject* argument);
int on_profile_event(PyObject* /*unused*/, PyFrameObject* frame, int what, PyObject* argument);

/// False if a debugger, a profiler or a coverage tool has the thread. Without objects, `sys.gettrace()` stays None.
bool attach() {
  const PyThreadState* const thread = PyThreadState_Get();
  if (thread->c_tracefunc == on_trace_event) return true;
  if (thread->c_tracefunc != nullptr || thread->c_profilefunc != nullptr) return false;
  PyEval_SetProfile(on_profile_event, nullptr);
  PyEval_SetTrace(on_trace_event, nullptr);
  return true;
}

/// From Python 3.12 on, all threads are slowed while any has these functions, and autograd's may never have another
/// event at which to take them off. Python can only do it for all threads, so another tool's must not be there.
void detach_other_threads() {
#if PY_MINOR_VERSION >= 12
  bool has_ours = false;
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread != nullptr;
       thread = PyThreadState_Next(thread)) {
    const bool is_ours = thread->c_tracefunc == on_trace_event && thread->c_profilefunc == on_profile_event;
    if (!is_ours && (thread->c_tracefunc != nullptr || thread->c_profilefunc != nullptr)) return;
    has_ours = has_ours || is_ours;
  }
  if (!has_ours) return;
  PyEval_SetTraceAllThreads(nullptr, nullptr);
  PyEval_SetProfileAllThreads(nullptr, nullptr);
#endif
}

/// False if the job has replaced one of the two meanwhile.
bool detach() {
  const PyThreadState* const thread = PyThreadState_Get();
  const bool has_trace = thread->c_tracefunc == on_trace_event;
  const bool has_profile = thread->c_profilefunc == on_profile_event;
  if (has_trace) PyEval_SetTrace(nullptr, nullptr);
  if (has_profile) PyEval_SetProfile(nullptr, nullptr);
  if (thread == traced_thread || tracer == nullptr) detach_other_threads();
  return has_trace && has_profile;
}

/// Another thread takes its own functions off at its next event.
[[gnu::noinline]] void end_trace(bool is_whole) {
  if (is_busy) {
    is_spoiled = true;
    return;
  }
  const std::unique_ptr<Tracer> ended{std::exchange(tracer, nullptr)};
  session::TraceBuilder& builder = ended->builder();
  builder.enter();
  const bool was_attached = detach() || pauses > 0 || builder.is_dozing();
  is_whole = is_whole && was_attached && !is_spoiled && PyThreadState_Get() == traced_thread;
  schedule->note_cost(builder.finish(is_whole), builder.is_over_budget());
}

/// Has the tracer do `work`, on its own time.
template <typename Work>
void with_tracer(const Work& work) {
  if (tracer == nullptr || is_busy) return;
  is_busy = true;
  tracer->builder().enter();
  work();
  tracer->builder().leave();
  is_busy = false;
  if (is_spoiled || tracer->builder().is_over_budget()) end_trace(false);
}

bool is_followed() { return tracer != nullptr && !tracer->builder().is_dozing() && tracer->follows_this_thread(); }

int on_profile_event(PyObject* /*unused*/, PyFrameObject* frame, int what, PyObject* argument) {
  if (is_followed()) {
    with_tracer([&] {
      tracer->on_event(frame, what, argument);
      if (tracer->builder().is_wasting()) tracer->doze();
    });
  } else {
    detach();
  }
  return 0;
}

int on_trace_event(PyObject* /*unused*/, PyFrameObject* frame, int what, PyObject* argument) {
  return what == PyTrace_LINE ? on_profile_event(nullptr, frame, what, argument) : 0;
}

/// It returns None, which leaves the gradient as it is.
PyObject* on_node(PyObject* /*module*/, PyObject* /*gradient*/) {
  with_tracer([] {
    if (tracer->on_node() && pauses == 0) attach();  // For the forwards that one of autograd's threads recomputes.
  });
  Py_RETURN_NONE;
}

[[gnu::noinline]] void follow_and_attach() {
  with_tracer([] {
    tracer->follow_this_thread();
    is_spoiled = !attach() || is_spoiled;
  });
}

[[gnu::cold, gnu::noinline]] void pause_tracer(std::string_view operation) {
  if (!is_followed()) return;
  with_tracer([operation] { tracer->on_opaque_call(operation); });
  with_tracer([] { is_spoiled = !detach() || is_spoiled; });
}

[[gnu::cold, gnu::noinline]] void resume_tracer() {
  if (PyThreadState_Get() != traced_thread && !is_followed()) return;
  const nb::error_scope raised_by_the_job;
  follow_and_attach();
}

const char* why_not_traced() {
  if (record::environment(session::detail_variable) == "0")
    return "it was turned off (--no-detail, STEPWATCH_DETAIL=0)";
  if (torch_parts == nullptr || !hooks_enabled) return "PyTorch's hooks were not in place";
  if (!layout::is_known) return "this version of stepwatch cannot trace Python " PY_VERSION;
  const PyThreadState* const thread = PyThreadState_Get();
  const auto ask_torch = [] { return PyObject_CallNoArgs(torch_parts->is_traced_by_torch.ptr()); };
  if (thread->c_tracefunc != nullptr || thread->c_profilefunc != nullptr ||
      !tolerate(untraced(ask_torch)).is(Py_False)) {
    return "a debugger, a profiler or a coverage tool was at work";
  }
  return nullptr;
}

[[gnu::cold]] void begin_trace() {
  const std::int64_t allowed_ns = schedule->take_turn(record::monotonic_ns());
  if (const char* reason = why_not_traced()) {
    record::set_property(log::key::untraced, reason);
    return;
  }
  if (allowed_ns == 0) return;
  tracer = new Tracer{*torch_parts, shared_node_hook, allowed_ns, schedule->is_survey_due()};
  traced_thread = PyThreadState_Get();
  is_spoiled = false;
  if (pauses == 0) follow_and_attach();
}

[[gnu::hot]] void turn_to_next_step() {
  if (tracer != nullptr) end_trace(true);
  tell_step_listener(schedule->steps());
  if (schedule->is_due() && tracer == nullptr && record::is_open()) begin_trace();
}

}  // namespace

[[gnu::hot]] void after_update(std::uintptr_t optimizer) {
  if (!session::is_training_thread()) return;
  lone_optimizers.note_update(optimizer, inspection_turns[static_cast<std::size_t>(session::Activity::backward)].calls);
  if (tracer != nullptr && !is_busy) tracer->on_update(optimizer);
  if (schedule->note_update(optimizer)) turn_to_next_step();
}

void after_step(log::Kind kind, std::uint64_t value) {
  if (session::is_training_thread() && schedule->note(kind, value)) turn_to_next_step();
}

[[gnu::hot]] void note_batch() {
  if (session::is_training_thread()) schedule->note_batch();
}

[[gnu::hot]] void note_activity() {
  const bool may_wake = tracer != nullptr && pauses == 0 && PyThreadState_Get() == traced_thread;
  if (may_wake && tracer->builder().is_dozing()) follow_and_attach();
}

void note_new_optimizer() { schedule->note_new_optimizer(); }

void note_collection(bool is_collecting) {
  if (is_followed()) with_tracer([is_collecting] { tracer->on_collection(is_collecting); });
}

[[gnu::hot]] void pause(std::string_view operation) {
  if (pauses++ == 0 && tracer != nullptr) pause_tracer(operation);
}

[[gnu::hot]] void resume() {
  if (--pauses == 0 && tracer != nullptr) resume_tracer();
}

void reset() {
  if (tracer != nullptr) end_trace(false);
  *schedule = {};
}

}  // namespace stepwatch::python::tracing

namespace stepwatch::python {

void bind_tracer(nanobind::module_& module) {
  using namespace tracing;
  schedule = new session::TraceSchedule;
  // A forked child has the trace functions, which then take themselves off.
  ::pthread_atfork(nullptr, nullptr, [] {
    tracer = nullptr;
    is_busy = false;
    std::construct_at(schedule);
  });
  static PyMethodDef definition{.ml_name = "on_node", .ml_meth = on_node, .ml_flags = METH_O, .ml_doc = nullptr};
  shared_node_hook = steal_or_throw(PyCFunction_New(&definition, nullptr)).release().ptr();

  module.def("configure_tracing", [](nb::type_object module_type, nb::callable next_sequence_number,
                                     nb::callable current_node, nb::object carrier, nb::callable is_traced_by_torch,
                                     nb::type_object parameter_type, nb::callable trained_parameters) {
    torch_parts = new Torch{.module_type = std::move(module_type),
                            .next_sequence_number = std::move(next_sequence_number),
                            .current_node = std::move(current_node),
                            .carrier = std::move(carrier),
                            .is_traced_by_torch = std::move(is_traced_by_torch),
                            .parameter_type = std::move(parameter_type),
                            .trained_parameters = std::move(trained_parameters)};
  });
}

}  // namespace stepwatch::python
