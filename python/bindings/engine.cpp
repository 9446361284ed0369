// Backward passes that call autograd's engine directly, as Megatron's do.
//
// The engine's method is written in C, so it is given another definition. Every other pass comes through here too.
#include <utility>

#include "activity.hpp"
#include "c_api.hpp"
#include "inspection.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using session::Activity;

PyCFunctionWithKeywords run_engine = nullptr;

[[gnu::hot]] PyObject* run_backward(PyObject* engine, PyObject* args, PyObject* keywords) {
  // Within a forward, the caller is `autograd.grad`, which is a part of that.
  constexpr unsigned silent_within = session::rule_of(Activity::gradient).silent_within;
  if ((session::open_activities & silent_within) != 0 || !wants(Activity::backward)) {
    return run_engine(engine, args, keywords);
  }
  PyObject* const named = keywords == nullptr ? nullptr : PyDict_GetItemString(keywords, "tensors");
  inspect_if_due(Activity::backward, PyTuple_GET_SIZE(args) > 0 ? PyTuple_GET_ITEM(args, 0) : named);
  begin_activity(Activity::backward, 0, std::nullopt);
  PyObject* const result = run_engine(engine, args, keywords);
  session::end(Activity::backward, outcome_of(result));
  if (result != nullptr) after_activity(Activity::backward, 0);
  return result;
}

void hook_engine(nb::handle method) {
  auto* const descriptor = reinterpret_cast<PyMethodDescrObject*>(method.ptr());
  if (!Py_IS_TYPE(method.ptr(), &PyMethodDescr_Type) ||
      descriptor->d_method->ml_flags != (METH_VARARGS | METH_KEYWORDS)) {
    throw nb::type_error("the engine's method is of an unknown kind");
  }
  if (run_engine != nullptr) return;
  static PyMethodDef definition = *descriptor->d_method;
  const PyCFunction original = std::exchange(definition.ml_meth, as_method(run_backward));
  run_engine = reinterpret_cast<PyCFunctionWithKeywords>(reinterpret_cast<void (*)()>(original));
  descriptor->d_method = &definition;
}

}  // namespace

void bind_engine(nb::module_& module) { module.def("hook_engine", hook_engine); }

}  // namespace stepwatch::python
