// A callable that records the calls of another.
//
// Between two steps, PyTorch pushes the interpreter's code out of the caches, and even a one-line Python
// wrapper then costs several microseconds. So the hook is native. But torch.compile can only see through a
// Python function, so a Python function is what gets installed, and `bypass` points its vectorcall at the
// hook. Its body does the same as the hook, for the callers that run it regardless: Python 3.11 inlines some calls.
// What a step runs of ours is `hot`, here and in the core, which puts it on a page or two instead of a dozen.
#include <nanobind/stl/optional.h>

#include "activity.hpp"
#include "c_api.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using session::Activity;

/// Its references are never given up: an installed hook lives as long as the process.
struct Hook {
  PyObject base;
  vectorcallfunc call;
  Activity activity;
  std::optional<bool> training;  ///< Whether a forward is. If not given, the `training` of its source says.
  Py_ssize_t source;             ///< The argument that is the loader, module or optimizer, if not negative.
  Py_ssize_t async_op;  ///< The position of the argument of that name, if not negative. With it, nothing is recorded.
  PyObject* function;
  PyObject* recorded;   ///< Called instead of `function` when the call is being recorded.
  PyObject* inheritor;  ///< If not None, `function` only calls the `__call__` of this class's one base.
};

PyTypeObject* hook_type = nullptr;
PyObject* call_name = nullptr;

[[gnu::hot]] PyObject* call_function(const Hook& hook, PyObject* function, PyObject* const* args, std::size_t count,
                                     PyObject* keywords) {
  auto* const inheritor = reinterpret_cast<PyTypeObject*>(hook.inheritor);
  if (PyVectorcall_NARGS(count) > 0 && Py_TYPE(args[0]) == inheritor) {
    // Looked up each time, because torch.fx replaces Module.__call__ while it traces.
    PyObject* inherited = PyObject_GetAttr(reinterpret_cast<PyObject*>(inheritor->tp_base), call_name);
    if (inherited == nullptr) return nullptr;
    PyObject* result = PyObject_Vectorcall(PyFunction_Check(inherited) ? inherited : function, args, count, keywords);
    Py_DECREF(inherited);
    return result;
  }
  return PyObject_Vectorcall(function, args, count, keywords);
}

/// Such a call waits for nothing, and a CUDA event after it could keep the next kernel from overlapping the collective.
bool is_asynchronous(const Hook& hook, PyObject* const* args, Py_ssize_t positional, PyObject* keywords) {
  if (hook.async_op < positional) return args[hook.async_op] == Py_True;
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, i), "async_op") == 0) {
      return args[positional + i] == Py_True;
    }
  }
  return false;
}

/// No signal handler runs between an activity's begin and the call, so Ctrl-C can't leave it open.
[[gnu::hot]] PyObject* call_hook(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  const Hook& hook = *reinterpret_cast<Hook*>(self);
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  if (!wants(hook.activity) || (hook.async_op >= 0 && is_asynchronous(hook, args, positional, keywords))) {
    return call_function(hook, hook.function, args, count, keywords);
  }
  if (hook.activity == Activity::fetch && positional == 1) return fetch(hook.function, args[0]);
  begin_activity(hook.activity, hook.source >= 0 && hook.source < positional ? args[hook.source] : nullptr,
                 hook.training);
  PyObject* result = call_function(hook, hook.recorded, args, count, keywords);
  session::end(hook.activity, result == nullptr ? log::Outcome::raised : log::Outcome::returned);
  return result;
}

PyObject* first_captured(PyObject* function) {
  return PyCell_GET(PyTuple_GET_ITEM(PyFunction_GET_CLOSURE(function), 0));
}

[[gnu::hot]] PyObject* call_captured_hook(PyObject* wrapper, PyObject* const* args, std::size_t count,
                                          PyObject* keywords) {
  return call_hook(first_captured(wrapper), args, count, keywords);
}

void bypass(nb::handle wrapper) {
  PyObject* function = wrapper.ptr();
  if (!PyFunction_Check(function) || PyFunction_GET_CLOSURE(function) == nullptr ||
      Py_TYPE(first_captured(function)) != hook_type) {
    throw nb::type_error("expected a function whose first free variable is a hook");
  }
#if PY_VERSION_HEX >= 0x030C0000
  PyFunction_SetVectorcall(reinterpret_cast<PyFunctionObject*>(function), call_captured_hook);
#else
  reinterpret_cast<PyFunctionObject*>(function)->vectorcall = call_captured_hook;
#endif
}

/// cloudpickle sends a script's classes by value, wrappers and all. The hook travels as its bare function.
PyObject* reduce(PyObject* self, PyObject* /*unused*/) {
  const auto operators = nb::steal(PyImport_ImportModule("operator"));
  if (!operators) return nullptr;
  return Py_BuildValue("N((O)i)", PyObject_GetAttrString(operators.ptr(), "getitem"),
                       reinterpret_cast<Hook*>(self)->function, 0);
}

nb::object new_hook(int activity, nb::handle function, nb::handle recorded, Py_ssize_t source, Py_ssize_t async_op,
                    std::optional<bool> training, nb::handle inheritor) {
  auto result = nb::steal(PyType_GenericAlloc(hook_type, 0));
  if (!result) throw nb::python_error();
  Hook& hook = *reinterpret_cast<Hook*>(result.ptr());
  hook = {.base = hook.base,
          .call = call_hook,
          .activity = static_cast<Activity>(activity),
          .training = training,
          .source = source,
          .async_op = async_op,
          .function = function.inc_ref().ptr(),
          .recorded = (recorded.is_none() ? function : recorded).inc_ref().ptr(),
          .inheritor = inheritor.inc_ref().ptr()};
  return result;
}

}  // namespace

void bind_hook(nb::module_& module) {
  static std::array<PyMethodDef, 2> methods{
      {{.ml_name = "__reduce__", .ml_meth = reduce, .ml_flags = METH_NOARGS, .ml_doc = nullptr}}};
  hook_type = make_callable_type<Hook>("stepwatch._core.Hook", {slot(Py_tp_methods, methods.data())});
  call_name = PyUnicode_InternFromString("__call__");
  module.def("hook", new_hook, "activity"_a, "function"_a, nb::kw_only(), "recorded"_a = nb::none(), "source"_a = 0,
             "async_op"_a = -1, "training"_a = nb::none(), "inheritor"_a = nb::none());
  module.def("bypass", bypass);
}

}  // namespace stepwatch::python
