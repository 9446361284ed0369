// DDP waits for its gradients in a callback that the engine runs when the rest of a backward pass is done.
//
// Callbacks run in the order of their queueing, so one that is queued as the pass begins runs just before DDP's. Only a
// running pass takes one, so a hook on the pass's roots queues it. This is below the `backward` hook, and so sees
// nested passes too: DDP's wait may end a reentrant checkpoint's.
#include "final_wait.hpp"

#include <utility>

#include "activity.hpp"
#include "c_api.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using session::Activity;

/// Python's lock guards it, and it is never destroyed.
struct Watch {
  Activity activity = Activity::communication;
  std::uint64_t all_reduce = 0;  ///< The value of its event, or 0 if the job's own calls tell.
  nb::object ddp;                ///< A weak reference to the latest.
  nb::object queue_callback;
  nb::object carrier;  ///< A node takes hooks from a tensor in a fraction of the time of `register_prehook`.

  nb::object grad_fn = nb::steal(PyUnicode_InternFromString("grad_fn"));
  nb::object hooks = nb::steal(PyUnicode_InternFromString("_backward_hooks"));
  nb::object register_hooks = nb::steal(PyUnicode_InternFromString("_register_hook_dict"));
  nb::object is_synchronised = nb::steal(PyUnicode_InternFromString("require_forward_param_sync"));
  nb::object compiler = nb::steal(PyUnicode_InternFromString("torch._dynamo.compiled_autograd"));
  nb::object is_compiled = nb::steal(PyUnicode_InternFromString("compiled_autograd_enabled"));
};
Watch* watch = nullptr;

// Each of these two has a pass's dict of hooks as its `self`. It has the hook at first, and then nothing. From the
// beginning of the wait, when no node runs any more, it has the key None.

[[gnu::hot]] PyObject* begin_wait(PyObject* hooks, PyObject* /*unused*/) {
  if (PyDict_SetItem(hooks, Py_None, Py_None) != 0) return nullptr;
  const nb::object ddp = tolerate(PyObject_CallNoArgs(watch->ddp.ptr()));
  const bool is_skipped = ddp && !ddp.is_none() && attribute(ddp, watch->is_synchronised).is(Py_False);  // no_sync()
  if (watch->all_reduce != 0 && !is_skipped) session::note_collective(log::Collective::of_value(watch->all_reduce));
  session::begin_final_wait(watch->activity);
  Py_RETURN_NONE;
}

[[gnu::hot]] PyObject* queue_once(PyObject* hooks, PyObject* /*gradient*/) {
  static PyMethodDef begin{.ml_name = "begin_wait", .ml_meth = begin_wait, .ml_flags = METH_NOARGS, .ml_doc = nullptr};
  const nb::object callback = tolerate(PyCFunction_New(&begin, hooks));
  PyDict_Clear(hooks);
  if (callback) tolerate(PyObject_CallOneArg(watch->queue_callback.ptr(), callback.ptr()));
  Py_RETURN_NONE;
}

/// Null unless the pass is one that DDP may end.
[[gnu::hot]] PyObject* hook_roots(const Call& call) {
  PyObject* const roots = call.argument(0);
  if (watch == nullptr || roots == nullptr || !PyTuple_Check(roots) || call.keyword("accumulate_grad") != Py_True ||
      !wants(Activity::communication)) {
    return nullptr;
  }
  // Compiled autograd would trace the hook, and its collectives are part of the graph.
  if (attribute(PyDict_GetItem(PyImport_GetModuleDict(), watch->compiler.ptr()), watch->is_compiled).is(Py_True)) {
    return nullptr;
  }
  static PyMethodDef queue{.ml_name = "queue_wait", .ml_meth = queue_once, .ml_flags = METH_O, .ml_doc = nullptr};
  nb::object hooks = tolerate(PyDict_New());
  const nb::object hook = hooks ? tolerate(PyCFunction_New(&queue, hooks.ptr())) : nb::object{};
  if (!hook) return nullptr;
  if (PyDict_SetItem(hooks.ptr(), Py_False, hook.ptr()) != 0) forget_error();
  for (const nb::handle root : nb::borrow<nb::tuple>(roots)) {
    const nb::object node = attribute(root, watch->grad_fn);
    if (!node || node.is_none()) continue;
    if (PyObject_SetAttr(watch->carrier.ptr(), watch->hooks.ptr(), hooks.ptr()) != 0) forget_error();
    tolerate(PyObject_CallMethodOneArg(node.ptr(), watch->register_hooks.ptr(), watch->carrier.ptr()));
  }
  return hooks.release().ptr();
}

}  // namespace

/// It holds no object with a destructor during the pass, in which Python may end a daemon thread.
[[gnu::hot]] PyObject* run_with_final_wait(const Call& call, vectorcallfunc entry) {
  PyObject* const hooks = hook_roots(call);
  PyObject* const result = call.through(entry);
  if (hooks == nullptr) return result;
  if (PyDict_GetItem(hooks, Py_None) != nullptr) {
    session::end_final_wait(watch->activity, outcome_of(result));
  }
  PyDict_Clear(hooks);
  Py_DECREF(hooks);
  return result;
}

void bind_final_wait(nb::module_& module) {
  module.def("watch_final_wait", [](int activity, std::uint64_t all_reduce, nb::weakref ddp,
                                    nb::callable queue_callback, nb::object carrier) {
    if (watch == nullptr) watch = new Watch;
    watch->activity = static_cast<Activity>(activity);
    watch->all_reduce = all_reduce;
    watch->ddp = std::move(ddp);
    watch->queue_callback = std::move(queue_callback);
    watch->carrier = std::move(carrier);
  });
}

}  // namespace stepwatch::python
