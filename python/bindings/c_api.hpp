// What runs in every step is written against the C API rather than nanobind. That is faster, lets
// torch.compile recognise a function as a builtin, and leaves no handler in the way when Python ends a daemon
// thread mid-call.
#pragma once

#include <nanobind/nanobind.h>
#include <structmember.h>

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

namespace stepwatch::python {

/// The C API takes functions of several signatures through one pointer type.
template <typename Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

inline nanobind::object steal_or_throw(PyObject* result) {
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

/// `definition` must outlive the module.
inline void add_builtin(nanobind::module_& module, PyMethodDef& definition) {
  module.attr(definition.ml_name) =
      steal_or_throw(PyCFunction_NewEx(&definition, module.ptr(), module.attr("__name__").ptr()));
}

template <typename Pointer>
PyType_Slot slot(int id, Pointer* pointer) {
  return {.slot = id, .pfunc = reinterpret_cast<void*>(pointer)};
}

/// A type that only we make instances of.
template <typename Object>
PyTypeObject* make_type(const char* name, std::vector<PyType_Slot> slots, unsigned long flags = 0) {
  slots.emplace_back();
  PyType_Spec spec{.name = name,
                   .basicsize = sizeof(Object),
                   .itemsize = 0,
                   .flags = static_cast<unsigned>(Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | flags),
                   .slots = slots.data()};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nanobind::python_error();
  return reinterpret_cast<PyTypeObject*>(type);
}

/// The same, for objects that are called through their member `call`.
template <typename Object>
PyTypeObject* make_callable_type(const char* name, std::vector<PyType_Slot> slots = {}) {
  static std::array<PyMemberDef, 2> members{{{.name = "__vectorcalloffset__",
                                              .type = T_PYSSIZET,
                                              .offset = offsetof(Object, call),
                                              .flags = READONLY,
                                              .doc = nullptr}}};
  slots.push_back(slot(Py_tp_call, PyVectorcall_Call));
  slots.push_back(slot(Py_tp_members, members.data()));
  return make_type<Object>(name, std::move(slots), Py_TPFLAGS_HAVE_VECTORCALL);
}

/// Runs Python code of ours unseen by the job's debugger or profiler. It has no guard object, whose destructor would
/// run without the GIL when Python ends a daemon thread.
template <typename Work>
PyObject* untraced(const Work& work) {
  PyThreadState* const thread = PyThreadState_Get();
#if PY_MINOR_VERSION >= 11
  PyThreadState_EnterTracing(thread);
  PyObject* const result = work();
  PyThreadState_LeaveTracing(thread);
#else
  ++thread->tracing;
  const int was_tracing = std::exchange(thread->cframe->use_tracing, 0);
  PyObject* const result = work();
  thread->cframe->use_tracing = was_tracing;
  --thread->tracing;
#endif
  return result;
}

/// Clears the error of a call that we made on our own account. A KeyboardInterrupt or a SystemExit is that of a
/// signal handler that ran meanwhile, and is raised again in the job's own code.
[[gnu::cold, gnu::noinline]] inline void forget_error() {
  if (PyErr_ExceptionMatches(PyExc_Exception) != 0) {
    PyErr_Clear();
    return;
  }
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  const auto raise_again = [](void* held) {
    auto* exception = static_cast<PyObject*>(held);
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(exception)), exception);
    Py_DECREF(exception);
    return -1;
  };
  if (error != nullptr && Py_AddPendingCall(raise_again, error) != 0) Py_DECREF(error);
}

/// Takes over the result of such a call. The job's objects can be anything, so a failure only means that we know less.
[[gnu::always_inline]] inline nanobind::object tolerate(PyObject* result) {
  if (result == nullptr) forget_error();
  return nanobind::steal(result);
}

/// Null if it has none, or is null itself.
[[gnu::always_inline]] inline nanobind::object attribute(nanobind::handle object, nanobind::handle name) {
  return object ? tolerate(PyObject_GetAttr(object.ptr(), name.ptr())) : nanobind::object{};
}

}  // namespace stepwatch::python
