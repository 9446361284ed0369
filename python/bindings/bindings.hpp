// The module `stepwatch._core`. Each file binds one part of the core; the stubs in _core/ describe the result.
#pragma once

#include <nanobind/nanobind.h>

#include <Python.h>

#include <cstdint>

namespace stepwatch::python {

void bind_session(nanobind::module_& module);
void bind_exceptions(nanobind::module_& module);
void bind_scope(nanobind::module_& module);
void bind_step(nanobind::module_& module);
void bind_step_listener(nanobind::module_& module);
void bind_activity(nanobind::module_& module);
void bind_grad_mode(nanobind::module_& module);
void bind_device(nanobind::module_& module);
void bind_working_gpu(nanobind::module_& module);
void bind_stacks();
void bind_hook(nanobind::module_& module);
void bind_torch_memory(nanobind::module_& module);
void bind_tracer(nanobind::module_& module);
void bind_iterator_tags(nanobind::module_& module);
void bind_fetch(nanobind::module_& module);
void bind_tensor_layout(nanobind::module_& module);
void bind_batch(nanobind::module_& module);
void bind_model_input(nanobind::module_& module);
void bind_collective(nanobind::module_& module);
void bind_engine(nanobind::module_& module);
void bind_final_wait(nanobind::module_& module);
void bind_inspection(nanobind::module_& module);
void bind_timers(nanobind::module_& module);
void bind_callbacks(nanobind::module_& module);
void bind_tuner(nanobind::module_& module);
void bind_runs(nanobind::module_& module);

/// Under `stepwatch run`, a process opens its log when it first has something to record. Until then nobody
/// knows whether it is a rank, a loader's worker or a launcher's agent. This is the function that decides, or null.
inline PyObject* pending_opener = nullptr;

/// Calls a function of ours, and gives it up.
void call_once(PyObject*& callback);

inline void open_if_pending() {
  if (pending_opener != nullptr) [[unlikely]] {
    call_once(pending_opener);
  }
}

/// An exception is leaving the scope that `word` begins. The log has no outcome for a scope, so this is how a crash
/// within one that is named like a phase is placed there.
void note_exception_in_scope(std::uint64_t word, PyObject* exception, PyObject* traceback);

/// The base classes of `Timer` and `Timers`, which take their commonest calls without running any Python.
void bind_timer_shortcuts(nanobind::module_& module);

}  // namespace stepwatch::python
