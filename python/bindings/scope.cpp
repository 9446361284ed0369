// `with stepwatch.scope("x")`, at little more than the cost of the statement itself.
//
// Scopes hold no state but their name, so each name has one object, found in a dict. `with` would normally
// allocate two bound methods; here `__enter__` and `__exit__` are descriptors that hand out ready-made callables.
#include <array>
#include <cstddef>
#include <utility>

#include "bindings.hpp"
#include "c_api.hpp"
#include "device.hpp"
#include "record/record.hpp"
#include "session/marks.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;

/// One end of a scope: calling it records that end, whatever the arguments.
struct Edge {
  PyObject base;
  vectorcallfunc call;
  std::uint64_t word;
};

struct Scope {
  PyObject base;
  PyObject* name;
  bool on_device;
  std::array<PyObject*, 2> edges;
};

/// `Scope.__enter__` or `Scope.__exit__`.
struct EdgeGetter {
  PyObject base;
  std::size_t index;
};

PyTypeObject* edge_type = nullptr;
PyTypeObject* scope_type = nullptr;
std::array<PyObject*, 2> scopes_by_name{};  ///< Plain ones, and those on the device.

/// Whether a scope is timed on the GPU too.
enum class Marks : std::uint8_t { never, if_pytorch_uses_it, always };

template <Marks marks>
void mark_edge() {
  if constexpr (marks == Marks::if_pytorch_uses_it) session::mark_if_gpu_is_used();
  if constexpr (marks == Marks::always) session::mark_for(pytorch, session::MarkOn::current);
}

template <Marks marks>
PyObject* enter(PyObject* self, PyObject* const* /*args*/, std::size_t /*count*/, PyObject* /*keywords*/) {
  open_if_pending();
  mark_edge<marks>();
  detail::begin_scope(reinterpret_cast<Edge*>(self)->word);
  Py_RETURN_NONE;
}

template <Marks marks>
PyObject* leave(PyObject* self, PyObject* const* args, std::size_t count, PyObject* /*keywords*/) {
  const std::uint64_t word = reinterpret_cast<Edge*>(self)->word;
  mark_edge<marks>();
  detail::end_scope(word);
  if constexpr (marks != Marks::never) {  // Only phases matter, and other scopes needn't pay.
    if (PyVectorcall_NARGS(count) == 3 && args[1] != Py_None) note_exception_in_scope(word, args[1], args[2]);
  }
  Py_RETURN_NONE;
}

PyObject* get_edge(PyObject* getter, PyObject* scope, PyObject* /*type*/) {
  if (scope == nullptr || Py_TYPE(scope) != scope_type) return Py_NewRef(getter);
  return Py_NewRef(reinterpret_cast<Scope*>(scope)->edges[reinterpret_cast<EdgeGetter*>(getter)->index]);
}

/// `type(scope).__enter__(scope)`, as contextlib.ExitStack writes it.
PyObject* call_getter(PyObject* getter, PyObject* args, PyObject* /*keywords*/) {
  if (PyTuple_GET_SIZE(args) == 0 || Py_TYPE(PyTuple_GET_ITEM(args, 0)) != scope_type) {
    return PyErr_Format(PyExc_TypeError, "the first argument must be a scope");
  }
  return PyObject_CallNoArgs(nb::steal(get_edge(getter, PyTuple_GET_ITEM(args, 0), nullptr)).ptr());
}

/// `@stepwatch.scope("x")`.
PyObject* decorate(PyObject* self, PyObject* args, PyObject* /*keywords*/) {
  PyObject* function = nullptr;
  if (PyArg_ParseTuple(args, "O:scope", &function) == 0) return nullptr;
  const auto module = nb::steal(PyImport_ImportModule("stepwatch._decorator"));
  if (!module) return nullptr;
  const auto* scope = reinterpret_cast<Scope*>(self);
  return PyObject_CallMethod(module.ptr(), "decorate", "OOO", scope->name, scope->on_device ? Py_True : Py_False,
                             function);
}

void destroy_scope(PyObject* self) {
  const auto* scope = reinterpret_cast<Scope*>(self);
  Py_XDECREF(scope->name);
  for (PyObject* edge : scope->edges) Py_XDECREF(edge);
  Py_TYPE(self)->tp_free(self);
  Py_DECREF(scope_type);
}

PyObject* new_edge(vectorcallfunc call, std::uint64_t word) {
  auto* edge = reinterpret_cast<Edge*>(PyType_GenericAlloc(edge_type, 0));
  if (edge != nullptr) {
    edge->call = call;
    edge->word = word;
  }
  return reinterpret_cast<PyObject*>(edge);
}

template <Marks marks>
std::array<PyObject*, 2> new_edges(std::uint64_t word) {
  return {new_edge(enter<marks>, word), new_edge(leave<marks>, word)};
}

[[gnu::noinline]] PyObject* new_scope(PyObject* name, bool on_device, PyObject* known_scopes) {
  const auto text = nb::steal(PyUnicode_AsEncodedString(name, "utf-8", "backslashreplace"));
  auto result = nb::steal(text ? PyType_GenericAlloc(scope_type, 0) : nullptr);
  if (!result) return nullptr;
  const std::uint64_t word =
      record::begin_word({PyBytes_AS_STRING(text.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(text.ptr()))});
  auto* scope = reinterpret_cast<Scope*>(result.ptr());
  scope->name = Py_NewRef(name);
  scope->on_device = on_device;
  if (on_device) {
    scope->edges = new_edges<Marks::always>(word);
  } else {
    const bool is_phase = record::kind_of(word) == log::Kind::phase_begin;
    scope->edges = is_phase ? new_edges<Marks::if_pytorch_uses_it>(word) : new_edges<Marks::never>(word);
  }
  if (scope->edges[0] == nullptr || scope->edges[1] == nullptr) return nullptr;
  const bool has_room = std::cmp_less(PyDict_Size(known_scopes), record::max_names);
  if (has_room && PyDict_SetItem(known_scopes, name, result.ptr()) != 0) return nullptr;
  return result.release().ptr();
}

PyObject* scope_named(PyObject* name, bool on_device) {
  if (PyUnicode_Check(name) == 0) [[unlikely]] {
    return PyErr_Format(PyExc_TypeError, "a scope's name must be a str, not %s; write scope(\"name\")",
                        Py_TYPE(name)->tp_name);
  }
  PyObject* known_scopes = scopes_by_name[on_device ? 1 : 0];
  if (PyObject* known = PyDict_GetItemWithError(known_scopes, name)) return Py_NewRef(known);
  return PyErr_Occurred() != nullptr ? nullptr : new_scope(name, on_device, known_scopes);
}

PyObject* scope(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  if (count == 1 && keywords == nullptr) [[likely]] {
    return scope_named(args[0], false);
  }
  if (count != 1 || PyTuple_GET_SIZE(keywords) != 1 ||
      PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "device") != 0 || !PyBool_Check(args[1])) {
    return PyErr_Format(PyExc_TypeError, R"(write scope("name") or scope("name", device=True))");
  }
  return scope_named(args[0], args[1] == Py_True);
}

}  // namespace

void bind_scope(nb::module_& module) {
  edge_type = make_callable_type<Edge>("stepwatch._core.Edge");
  scope_type =
      make_type<Scope>("stepwatch._core.Scope", {slot(Py_tp_call, decorate), slot(Py_tp_dealloc, destroy_scope)});
  PyTypeObject* getter_type = make_type<EdgeGetter>("stepwatch._core.EdgeGetter",
                                                    {slot(Py_tp_descr_get, get_edge), slot(Py_tp_call, call_getter)});

  const nb::handle scope_class{reinterpret_cast<PyObject*>(scope_type)};
  for (std::size_t index = 0; const char* name : {"__enter__", "__exit__"}) {
    const auto getter = steal_or_throw(PyType_GenericAlloc(getter_type, 0));
    reinterpret_cast<EdgeGetter*>(getter.ptr())->index = index++;
    scope_class.attr(name) = getter;
  }
  module.attr("Scope") = scope_class;
  for (PyObject*& scopes : scopes_by_name) scopes = nb::dict().release().ptr();

  static PyMethodDef definition{
      .ml_name = "scope",
      .ml_meth = as_method(scope),
      .ml_flags = METH_FASTCALL | METH_KEYWORDS,
      .ml_doc =
          "scope(name, /, *, device=False)\n--\n\n"
          "Time a `with` block, or decorate a function. A phase's name counts as that phase.\n"
          "With `device`, it is timed on the GPU too, without a synchronisation."};
  add_builtin(module, definition);
}

}  // namespace stepwatch::python
