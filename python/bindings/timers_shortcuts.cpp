// `timers("x").start()` and `.stop()`, without running any Python.
//
// `Timers` and `Timer` are Python classes that do everything, and that torch.compile can read. They derive from
// the two types here, which take the plain cases and pass on the rest: a new name, a barrier, a mistake.
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "bindings.hpp"
#include "c_api.hpp"
#include "compat/timers/group.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

struct TimerShortcuts {
  PyObject base;
  timing::Stopwatch* stopwatch;  ///< Null sends every call to Python.
  PyObject* owner;               ///< Of `stopwatch`.
  long level;
};

/// A name in source code is one object, so its address finds its timer sooner than a dict does.
struct RecentTimer {
  PyObject* name;
  PyObject* timer;
};

struct GroupShortcuts {
  PyObject base;
  vectorcallfunc call;  ///< Null sends every call to Python.
  const timing::Group* group;
  PyObject* owner;  ///< Of `group`.
  PyObject* timers_by_name;
  PyObject* dummy;
  std::array<RecentTimer, 64> recent;
};

PyTypeObject* timer_shortcuts_type = nullptr;
PyTypeObject* group_shortcuts_type = nullptr;
PyObject* barrier_keyword = nullptr;
PyObject* level_keyword = nullptr;

void hold(PyObject*& member, nb::handle value) { Py_XDECREF(std::exchange(member, value.inc_ref().ptr())); }

RecentTimer& recent_timer(GroupShortcuts& self, PyObject* name) {
  constexpr std::uintptr_t object_alignment = 16;
  return self.recent[(reinterpret_cast<std::uintptr_t>(name) / object_alignment) % self.recent.size()];
}

void forget_recent_timers(GroupShortcuts& self) {
  for (RecentTimer& recent : self.recent) {
    Py_CLEAR(recent.name);
    Py_CLEAR(recent.timer);
  }
}

/// Keywords in source code are interned. One that isn't takes the long way.
bool is_at_most(PyObject* keywords, PyObject* keyword) {
  return keywords == nullptr || (PyTuple_GET_SIZE(keywords) == 1 && PyTuple_GET_ITEM(keywords, 0) == keyword);
}

Py_ssize_t with_keywords(Py_ssize_t positional, PyObject* keywords) {
  return positional + (keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords));
}

/// No arguments, or only a false `barrier`.
bool is_plain_call(PyObject* const* args, Py_ssize_t positional, PyObject* keywords) {
  const Py_ssize_t count = with_keywords(positional, keywords);
  return count == 0 || (count == 1 && args[0] == Py_False && is_at_most(keywords, barrier_keyword));
}

[[gnu::noinline]] PyObject* pass_on(PyObject* self, const char* method, PyObject* const* args, Py_ssize_t positional,
                                    PyObject* keywords) {
  PyObject* bound = PyObject_GetAttrString(self, method);
  if (bound == nullptr) return nullptr;
  PyObject* result = PyObject_Vectorcall(bound, args, static_cast<std::size_t>(positional), keywords);
  Py_DECREF(bound);
  return result;
}

PyObject* start_timer(PyObject* self, PyObject* const* args, Py_ssize_t positional, PyObject* keywords) {
  open_if_pending();
  timing::Stopwatch* stopwatch = reinterpret_cast<TimerShortcuts*>(self)->stopwatch;
  if (stopwatch != nullptr && is_plain_call(args, positional, keywords) && stopwatch->try_start()) Py_RETURN_NONE;
  return pass_on(self, "_start", args, positional, keywords);
}

PyObject* stop_timer(PyObject* self, PyObject* const* args, Py_ssize_t positional, PyObject* keywords) {
  timing::Stopwatch* stopwatch = reinterpret_cast<TimerShortcuts*>(self)->stopwatch;
  if (stopwatch != nullptr && is_plain_call(args, positional, keywords) && stopwatch->try_stop()) Py_RETURN_NONE;
  return pass_on(self, "_stop", args, positional, keywords);
}

/// Borrowed. Null, with no error set, leaves it to Python.
PyObject* known_timer(GroupShortcuts& self, PyObject* name, PyObject* given_level) {
  if (!PyUnicode_CheckExact(name)) return nullptr;
  RecentTimer& recent = recent_timer(self, name);
  PyObject* timer = recent.name == name ? recent.timer : PyDict_GetItemWithError(self.timers_by_name, name);
  if (timer != nullptr && recent.name != name) {
    hold(recent.name, name);
    hold(recent.timer, timer);
  }
  long level = timing::max_level;
  if (given_level != Py_None) {
    if (!PyLong_CheckExact(given_level)) return nullptr;
    int overflow = 0;
    level = PyLong_AsLongAndOverflow(given_level, &overflow);
    if (overflow != 0) return nullptr;
  }
  if (timer == nullptr) return self.group->silences(level) ? self.dummy : nullptr;
  if (given_level == Py_None) return timer;
  const bool agrees =
      PyObject_TypeCheck(timer, timer_shortcuts_type) != 0 && reinterpret_cast<TimerShortcuts*>(timer)->level == level;
  return agrees ? timer : nullptr;
}

[[gnu::noinline]] PyObject* look_up_timer(PyObject* self, PyObject* const* args, std::size_t flagged_count,
                                          PyObject* keywords) {
  const Py_ssize_t positional = PyVectorcall_NARGS(flagged_count);
  const Py_ssize_t count = with_keywords(positional, keywords);
  if (positional >= 1 && count <= 2 && is_at_most(keywords, level_keyword)) {
    PyObject* timer = known_timer(*reinterpret_cast<GroupShortcuts*>(self), args[0], count == 2 ? args[1] : Py_None);
    if (timer != nullptr) return Py_NewRef(timer);
  }
  return pass_on(self, "__call__", args, positional, keywords);
}

PyObject* find_timer(PyObject* self, PyObject* const* args, std::size_t flagged_count, PyObject* keywords) {
  if (PyVectorcall_NARGS(flagged_count) == 1 && keywords == nullptr) {
    const RecentTimer& recent = recent_timer(*reinterpret_cast<GroupShortcuts*>(self), args[0]);
    if (recent.name == args[0]) return Py_NewRef(recent.timer);
  }
  return look_up_timer(self, args, flagged_count, keywords);
}

void free_instance(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

void destroy_timer(PyObject* self) {
  Py_XDECREF(reinterpret_cast<TimerShortcuts*>(self)->owner);
  free_instance(self);
}

void destroy_group(PyObject* self) {
  auto* group = reinterpret_cast<GroupShortcuts*>(self);
  forget_recent_timers(*group);
  for (PyObject* held : {group->owner, group->timers_by_name, group->dummy}) Py_XDECREF(held);
  free_instance(self);
}

template <typename Object>
PyTypeObject* make_base_type(const char* name, destructor destroy) {
  std::array slots{slot(Py_tp_new, PyType_GenericNew), slot(Py_tp_dealloc, destroy), PyType_Slot{}};
  PyType_Spec spec{.name = name,
                   .basicsize = sizeof(Object),
                   .itemsize = 0,
                   .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                   .slots = slots.data()};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nb::python_error();
  return reinterpret_cast<PyTypeObject*>(type);
}

template <typename Object>
Object& instance_of(PyTypeObject* type, nb::handle object) {
  if (PyObject_TypeCheck(object.ptr(), type) == 0) throw nb::type_error("expected a timer or a group of timers");
  return *reinterpret_cast<Object*>(object.ptr());
}

PyTypeObject* subclass_of(PyTypeObject* base, const nb::type_object& subclass) {
  auto* type = reinterpret_cast<PyTypeObject*>(subclass.ptr());
  if (PyType_IsSubtype(type, base) == 0) throw nb::type_error("expected a class of timers or of their groups");
  return type;
}

void connect_timer(nb::handle timer, nb::handle stopwatch, long level) {
  auto& self = instance_of<TimerShortcuts>(timer_shortcuts_type, timer);
  self.stopwatch = nb::cast<timing::Stopwatch*>(stopwatch);
  self.level = level;
  hold(self.owner, stopwatch);
}

void connect_group(nb::handle timers, nb::handle group, const nb::dict& timers_by_name, nb::handle dummy) {
  auto& self = instance_of<GroupShortcuts>(group_shortcuts_type, timers);
  self.group = &nb::cast<const timing::Group&>(group);
  forget_recent_timers(self);
  hold(self.owner, group);
  hold(self.timers_by_name, timers_by_name);
  hold(self.dummy, dummy);
  self.call = find_timer;
}

/// The methods belong to the Python class, not to its base: the interpreter's quickest call needs an exact match.
void install_shortcuts(const nb::type_object& timer_class, const nb::type_object& group_class) {
  static std::array<PyMethodDef, 2> methods{
      {{.ml_name = "start",
        .ml_meth = as_method(start_timer),
        .ml_flags = METH_FASTCALL | METH_KEYWORDS,
        .ml_doc = "start($self, /, barrier=False, nvtx_push=False, sync=False)\n--\n\n"
                  "Start, after waiting for the ranks if `barrier` and for the GPU if `sync`."},
       {.ml_name = "stop",
        .ml_meth = as_method(stop_timer),
        .ml_flags = METH_FASTCALL | METH_KEYWORDS,
        .ml_doc = "stop($self, /, barrier=False, sync=False)\n--\n\n"
                  "Stop, after waiting for the ranks if `barrier` and for the GPU if `sync`."}}};
  for (PyMethodDef& method : methods) {
    const auto descriptor = steal_or_throw(PyDescr_NewMethod(subclass_of(timer_shortcuts_type, timer_class), &method));
    timer_class.attr(method.ml_name) = descriptor;
  }
  // Subclasses don't inherit the flag, so one that overrides `__call__` is obeyed.
  PyTypeObject* group_type = subclass_of(group_shortcuts_type, group_class);
  group_type->tp_vectorcall_offset = offsetof(GroupShortcuts, call);
  group_type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

}  // namespace

void bind_timer_shortcuts(nb::module_& module) {
  barrier_keyword = PyUnicode_InternFromString("barrier");
  level_keyword = PyUnicode_InternFromString("log_level");
  timer_shortcuts_type = make_base_type<TimerShortcuts>("stepwatch._core.timers.TimerShortcuts", destroy_timer);
  group_shortcuts_type = make_base_type<GroupShortcuts>("stepwatch._core.timers.GroupShortcuts", destroy_group);
  module.attr("TimerShortcuts") = nb::handle(reinterpret_cast<PyObject*>(timer_shortcuts_type));
  module.attr("GroupShortcuts") = nb::handle(reinterpret_cast<PyObject*>(group_shortcuts_type));
  module.def("connect_timer", connect_timer, "timer"_a, "stopwatch"_a, "level"_a);
  module.def("connect_group", connect_group);
  module.def("install_shortcuts", install_shortcuts);
}

}  // namespace stepwatch::python
