// DDP waits for its gradients in a callback that the engine runs when the rest of a backward pass is done.
//
// Callbacks run in the order of their queueing, so one that is queued as the pass begins runs just before DDP's. Only a
// running pass takes one, so a hook on the pass's roots queues it. This is below the `backward` hook, and so sees
// nested passes too: DDP's wait may end a reentrant checkpoint's.
#include "final_wait.hpp"

#include <array>
#include <utility>

#include "activity.hpp"
#include "c_api.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using session::Activity;

/// What one pass hooks its roots with. Making it costs as much as using it, so the next pass takes it over.
struct PassHooks {
  /// It has `queue` at first, and then nothing. From the beginning of the wait, when no node runs any more, it has the
  /// key None.
  nb::object dict;
  nb::object queue;
  Py_ssize_t idle_references = 0;  ///< To the dict. There are more while a pass runs, or a graph that was hooked lives.
};

/// Python's lock guards it, and it is never destroyed.
struct Watch {
  Activity activity = Activity::communication;
  std::uint64_t all_reduce = 0;  ///< The value of its event, or 0 if the job's own calls tell.
  nb::object ddp;                ///< A weak reference to the latest.
  nb::object queue_callback;
  nb::object carrier;  ///< A node takes hooks from a tensor in a fraction of the time of `register_prehook`.
  PassHooks carried;
  nb::object compiler_globals;  ///< Null until compiled autograd has been imported.

  nb::object grad_fn = nb::steal(PyUnicode_InternFromString("grad_fn"));
  nb::object hooks = nb::steal(PyUnicode_InternFromString("_backward_hooks"));
  nb::object register_hooks = nb::steal(PyUnicode_InternFromString("_register_hook_dict"));
  nb::object is_synchronised = nb::steal(PyUnicode_InternFromString("require_forward_param_sync"));
  nb::object accumulates = nb::steal(PyUnicode_InternFromString("accumulate_grad"));
  nb::object compiler = nb::steal(PyUnicode_InternFromString("torch._dynamo.compiled_autograd"));
  nb::object is_compiled = nb::steal(PyUnicode_InternFromString("compiled_autograd_enabled"));
};
Watch* watch = nullptr;

[[gnu::hot]] PyObject* begin_wait(PyObject* hooks, PyObject* /*unused*/) {
  if (PyDict_SetItem(hooks, Py_None, Py_None) != 0) return nullptr;
  const nb::object ddp = tolerate(PyObject_CallNoArgs(watch->ddp.ptr()));
  const bool is_skipped = ddp && !ddp.is_none() && attribute(ddp, watch->is_synchronised).is(Py_False);  // no_sync()
  if (watch->all_reduce != 0 && !is_skipped) session::note_collective(log::Collective::of_value(watch->all_reduce));
  session::begin_final_wait(watch->activity);
  Py_RETURN_NONE;
}

/// `callback` is a `begin_wait`, whose own `self` is the pass's dict.
[[gnu::hot]] PyObject* queue_once(PyObject* callback, PyObject* /*gradient*/) {
  PyDict_Clear(PyCFunction_GET_SELF(callback));
  tolerate(PyObject_CallOneArg(watch->queue_callback.ptr(), callback));
  Py_RETURN_NONE;
}

[[gnu::noinline]] bool carry_new_hooks() {
  static PyMethodDef begin{.ml_name = "begin_wait", .ml_meth = begin_wait, .ml_flags = METH_NOARGS, .ml_doc = nullptr};
  static PyMethodDef queue{.ml_name = "queue_wait", .ml_meth = queue_once, .ml_flags = METH_O, .ml_doc = nullptr};
  PassHooks made{.dict = tolerate(PyDict_New()), .queue = {}};
  const nb::object callback = made.dict ? tolerate(PyCFunction_New(&begin, made.dict.ptr())) : nb::object{};
  if (callback) made.queue = tolerate(PyCFunction_New(&queue, callback.ptr()));
  if (!made.queue) return false;
  if (PyObject_SetAttr(watch->carrier.ptr(), watch->hooks.ptr(), made.dict.ptr()) != 0) {
    forget_error();
    return false;
  }
  made.idle_references = Py_REFCNT(made.dict.ptr());
  watch->carried = std::move(made);
  return true;
}

/// It would trace the hook, and its collectives are part of the graph.
[[gnu::hot]] bool is_autograd_compiled() {
  if (!watch->compiler_globals) {
    PyObject* const compiler = PyDict_GetItem(PyImport_GetModuleDict(), watch->compiler.ptr());
    if (compiler == nullptr || !PyModule_Check(compiler)) return false;
    watch->compiler_globals = nb::borrow(PyModule_GetDict(compiler));
  }
  return PyDict_GetItem(watch->compiler_globals.ptr(), watch->is_compiled.ptr()) == Py_True;
}

/// Null unless the pass is one that DDP may end.
[[gnu::hot]] PyObject* hook_roots(const Call& call) {
  PyObject* const roots = call.argument(0);
  if (watch == nullptr || roots == nullptr || !PyTuple_Check(roots) ||
      call.keyword(watch->accumulates.ptr()) != Py_True || !wants(Activity::communication) || is_autograd_compiled()) {
    return nullptr;
  }
  const PassHooks& carried = watch->carried;
  const bool is_idle = carried.dict && Py_REFCNT(carried.dict.ptr()) == carried.idle_references;
  if (!is_idle && !carry_new_hooks()) return nullptr;
  nb::object hooks = carried.dict;
  if (PyDict_SetItem(hooks.ptr(), Py_False, carried.queue.ptr()) != 0) forget_error();
  for (const nb::handle root : nb::borrow<nb::tuple>(roots)) {
    const nb::object node = attribute(root, watch->grad_fn);
    if (!node || node.is_none()) continue;
    // A tensor's subclass may have run a pass of its own meanwhile, or let another thread.
    if (!carried.dict.is(hooks)) break;
    std::array arguments{node.ptr(), watch->carrier.ptr()};
    tolerate(PyObject_VectorcallMethod(watch->register_hooks.ptr(), arguments.data(), arguments.size(), nullptr));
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
    watch->carried = {};
  });
}

}  // namespace stepwatch::python
