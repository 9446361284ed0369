// Records the calls of a function, without replacing it.
//
// Python calls a function through the pointer `vectorcall` in the function object, and a hook takes that pointer over.
// The function keeps its identity, its code and its place, so pickle, TorchScript and torch.compile see no change, and
// no frame of ours shows in a warning or a traceback. A hook holds no reference to the function either.
//
// Between two steps, PyTorch pushes our code out of the caches. What a step runs of ours is `hot`, here and in the
// core, which puts it on a page or two instead of a dozen.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <utility>

#include "activity.hpp"
#include "c_api.hpp"
#include "call.hpp"
#include "collective.hpp"
#include "final_wait.hpp"
#include "inlining.hpp"
#include "inspection.hpp"
#include "model_input.hpp"
#include "tracer/control.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using session::Activity;

/// Functions that are hooked alike share one. _hooks/calls.py explains the options.
struct Hook {
  std::optional<Activity> activity;
  unsigned silent_within = 0;
  std::optional<bool> training;
  Py_ssize_t source = -1;
  Py_ssize_t async_op = -1;
  std::optional<log::CollectiveKind> starts;
  std::optional<log::CollectiveKind> awaits;
  bool has_final_wait = false;
  PyObject* observer = nullptr;
  vectorcallfunc original = nullptr;

  bool operator==(const Hook&) const = default;
};

constexpr std::size_t max_hooks = 128;  // All the frameworks together take about 80.
constinit std::array<Hook, max_hooks> hooks;
std::size_t hook_count = 0;

/// Such a call waits for nothing, and a CUDA event after it could keep the next kernel from overlapping the collective.
[[gnu::noinline]] bool is_asynchronous(const Hook& hook, const Call& call) {
  const PyObject* const value = call.argument(hook.async_op);
  return (value != nullptr ? value : call.keyword("async_op")) == Py_True;
}

/// Runs a generator up to its next `yield` or its end. Null if it raised.
PyObject* resume(PyObject* generator, PyObject* value) {
  return untraced([&] {
    PyObject* yielded = nullptr;
    PyIter_Send(generator, value, &yielded);
    return yielded;
  });
}

/// After an exception, this runs the generator's clean-up.
void discard(PyObject* generator) {
  untraced([generator] {
    Py_DECREF(generator);
    return nullptr;
  });
}

/// `source` is the address of the loader, model or optimizer, or zero.
[[gnu::hot]] void begin_call(Activity activity, const Hook& hook, const Call& call, std::uintptr_t source) {
  inspect_if_due(activity, call.argument(0));
  begin_activity(activity, source, hook.training ? hook.training : is_training(activity, call.argument(hook.source)));
  if (activity == Activity::forward) look_at_input(call);
  if (activity == Activity::generation) tracing::pause("generate");  // It would use up all that tracing may cost.
}

[[gnu::hot]] void end_call(Activity activity, const Call& call, std::uintptr_t source, PyObject* result) {
  if (activity == Activity::forward && result != nullptr) note_input(call, result);
  session::end(activity, outcome_of(result));
  if (activity == Activity::generation) tracing::resume();
  if (result != nullptr) after_activity(activity, source);
}

/// An observer contains its own failures, so what it raises is the job's, such as a KeyboardInterrupt.
[[gnu::noinline]] PyObject* call_observed(const Hook& hook, const Call& call, std::uintptr_t source) {
  PyObject* observer = PyObject_Vectorcall(hook.observer, call.args, call.count, call.keywords);
  PyObject* source_id = observer == nullptr ? nullptr : resume(observer, Py_None);
  if (source_id == nullptr) {
    Py_XDECREF(observer);
    return nullptr;
  }
  if (PyLong_Check(source_id)) source = PyLong_AsUnsignedLongMask(source_id);
  Py_DECREF(source_id);
  if (hook.activity) begin_call(*hook.activity, hook, call, source);
  PyObject* result = call.through(hook.original);
  if (result != nullptr) {
    PyObject* ending = resume(observer, result);
    if (ending == nullptr) Py_CLEAR(result);
    Py_XDECREF(ending);
  }
  discard(observer);
  if (hook.activity) end_call(*hook.activity, call, source, result);
  return result;
}

/// No signal handler runs between an activity's begin and the call, so Ctrl-C can't leave it open.
[[gnu::hot, gnu::noinline]] PyObject* call_recorded(PyObject* function, PyObject* const* args, std::size_t count,
                                                    PyObject* keywords, const Hook& hook) {
  const Call call{.function = function, .args = args, .count = count, .keywords = keywords};
  const auto source = reinterpret_cast<std::uintptr_t>(call.argument(hook.source));
  if (hook.async_op >= 0 && is_asynchronous(hook, call)) return call.through(hook.original);
  if (hook.observer != nullptr) return call_observed(hook, call, source);
  if (!hook.activity)
    return hook.has_final_wait ? run_with_final_wait(call, hook.original) : call.through(hook.original);
  if (hook.activity == Activity::fetch && call.positional() == 1) return fetch(hook.original, function, args[0]);
  begin_call(*hook.activity, hook, call, source);
  PyObject* result = call.through(hook.original);
  end_call(*hook.activity, call, source, result);
  return result;
}

/// A collective is named even where its time is another's, as within FSDP's hooks, or nobody's.
[[gnu::noinline]] PyObject* call_collective(PyObject* function, PyObject* const* args, std::size_t count,
                                            PyObject* keywords, const Hook& hook) {
  const Call call{.function = function, .args = args, .count = count, .keywords = keywords};
  const auto started = hook.starts ? begin_collective(*hook.starts, call) : std::nullopt;
  if (hook.awaits) note_wait(*hook.awaits, call);
  PyObject* const result = !hook.activity || wants(*hook.activity)
                               ? call_recorded(function, args, count, keywords, hook)
                               : call.through(hook.original);
  if (started) end_collective(*started, result);
  return result;
}

/// A call that isn't wanted takes no stack.
[[gnu::hot, gnu::noinline]] PyObject* call_hooked(PyObject* function, PyObject* const* args, std::size_t count,
                                                  PyObject* keywords, const Hook& hook) {
  if (hook.starts || hook.awaits) return call_collective(function, args, count, keywords, hook);
  if (hook.activity && !wants(*hook.activity)) return hook.original(function, args, count, keywords);
  return call_recorded(function, args, count, keywords, hook);
}

/// A function has room for nothing of ours but the pointer, so each hook has an entry point of its own.
template <std::size_t Index>
[[gnu::hot]] PyObject* enter_hook(PyObject* function, PyObject* const* args, std::size_t count, PyObject* keywords) {
  const Hook& hook = std::get<Index>(hooks);
  // Every layer of a model ends here, at a test and a jump.
  if ((session::open_activities & hook.silent_within) != 0) return hook.original(function, args, count, keywords);
  return call_hooked(function, args, count, keywords, hook);
}

constexpr auto entry_points = []<std::size_t... Indices>(std::index_sequence<Indices...>) {
  return std::array<vectorcallfunc, max_hooks>{enter_hook<Indices>...};
}(std::make_index_sequence<max_hooks>{});

vectorcallfunc entry_point_for(const Hook& hook) {
  const auto index = static_cast<std::size_t>(std::ranges::find(hooks, hook) - hooks.begin());
  if (index < hook_count) return entry_points.at(index);
  hooks.at(hook_count) = hook;
  Py_XINCREF(hook.observer);
  return entry_points.at(hook_count++);
}

/// The function's entry point, as it is without a hook of ours.
vectorcallfunc original_of(nb::handle function) {
  const vectorcallfunc current = PyVectorcall_Function(function.ptr());
  const auto index = static_cast<std::size_t>(std::ranges::find(entry_points, current) - entry_points.begin());
  return index < hook_count ? hooks.at(index).original : current;
}

/// A built-in has no such pointer that Python is bound to use, so the caller must put this in its place.
nb::object hooked_builtin(nb::handle builtin, Hook hook) {
  if (!PyCFunction_Check(builtin.ptr())) throw nb::type_error("only a function can be hooked");
  const auto& original = *reinterpret_cast<PyCFunctionObject*>(builtin.ptr());
  hook.original = PyObject_Vectorcall;  // The entry point is given `self`, which is the built-in.
  auto* definition = new PyMethodDef{.ml_name = original.m_ml->ml_name,
                                     .ml_meth = as_method(entry_point_for(hook)),
                                     .ml_flags = METH_FASTCALL | METH_KEYWORDS,
                                     .ml_doc = original.m_ml->ml_doc};
  return steal_or_throw(PyCFunction_NewEx(definition, builtin.ptr(), original.m_module));
}

nb::object hooked(nb::handle function, Hook hook, bool called_directly) {
  if (PyInstanceMethod_Check(function.ptr())) {  // As pybind11 makes them.
    return steal_or_throw(
        PyInstanceMethod_New(hooked_builtin(PyInstanceMethod_GET_FUNCTION(function.ptr()), hook).ptr()));
  }
  if (PyObject_TypeCheck(function.ptr(), &PyFunction_Type) == 0) return hooked_builtin(function, hook);
  hook.original = original_of(function);
  set_entry_point(function, entry_point_for(hook), called_directly);
  return nb::borrow(function);
}

nb::object hook_function(nb::handle function, std::optional<int> activity, nb::handle observer, Py_ssize_t source,
                         Py_ssize_t async_op, std::optional<bool> training, std::optional<std::string_view> starts,
                         std::optional<std::string_view> awaits, bool called_directly) {
  Hook hook{.activity = activity ? std::optional{static_cast<Activity>(*activity)} : std::nullopt,
            .training = training,
            .source = source,
            .async_op = async_op,
            .starts = starts ? std::optional{collective_named(*starts)} : std::nullopt,
            .awaits = awaits ? std::optional{collective_named(*awaits)} : std::nullopt,
            .observer = observer.is_none() ? nullptr : observer.ptr()};
  if (hook.activity && !starts && !awaits) hook.silent_within = session::rule_of(*hook.activity).silent_within;
  return hooked(function, hook, called_directly);
}

}  // namespace

void bind_hook(nb::module_& module) {
  module.def("hook", hook_function, "function"_a, "activity"_a.none(), nb::kw_only(), "observer"_a = nb::none(),
             "source"_a = 0, "async_op"_a = -1, "training"_a = nb::none(), "starts"_a = nb::none(),
             "awaits"_a = nb::none(), "called_directly"_a = true);
  module.def("hook_final_wait", [](nb::handle function) {
    Hook hook;
    hook.has_final_wait = true;
    hooked(function, hook, true);
  });
  module.def("unhook", [](nb::handle function) { set_entry_point(function, original_of(function), false); });
}

}  // namespace stepwatch::python
