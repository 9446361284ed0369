#include "inlining.hpp"

#include "c_api.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;

#if PY_MINOR_VERSION == 11

/// A name, which has pickle and copy treat the object as they treat any function.
PyObject* reduce_to_name(PyObject* function, PyObject* /*unused*/) {
  return PyObject_GetAttrString(function, "__qualname__");
}

/// Its one type equals `function` and hashes alike, so that tables by type, such as PyYAML's and dill's, have a row for
/// it.
PyTypeObject* function_alias_metatype() {
  static PyTypeObject type{};
  Py_SET_REFCNT(&type, 1);
  type.tp_name = PyType_Type.tp_name;
  type.tp_base = &PyType_Type;
  type.tp_hash = [](PyObject* /*self*/) { return PyObject_Hash(reinterpret_cast<PyObject*>(&PyFunction_Type)); };
  type.tp_richcompare = [](PyObject* self, PyObject* other, int comparison) {
    auto* const function = reinterpret_cast<PyObject*>(&PyFunction_Type);
    return PyObject_RichCompare(function, other == self ? function : other, comparison);
  };
  if (PyType_Ready(&type) != 0) throw nb::python_error();
  return &type;
}

/// Python 3.11 inlines whatever is exactly a function, whatever its entry point. This subtype adds nothing.
PyTypeObject* uninlined_function_type() {
  static std::array<PyMethodDef, 2> methods{
      {{.ml_name = "__reduce__", .ml_meth = reduce_to_name, .ml_flags = METH_NOARGS, .ml_doc = nullptr}}};
  static PyTypeObject type{};
  if (type.tp_base != nullptr) return &type;
  Py_SET_REFCNT(&type, 1);
  Py_SET_TYPE(&type, function_alias_metatype());
  type.tp_name = PyFunction_Type.tp_name;
  type.tp_base = &PyFunction_Type;
  type.tp_methods = methods.data();
  // The type's own `__doc__` would hide each function's.
  if (PyType_Ready(&type) != 0 || PyDict_DelItemString(type.tp_dict, "__doc__") != 0) throw nb::python_error();
  return &type;
}

#endif

}  // namespace

void set_entry_point(nb::handle function, vectorcallfunc entry, [[maybe_unused]] bool called_directly) {
  if (PyObject_TypeCheck(function.ptr(), &PyFunction_Type) == 0) throw nb::type_error("expected a Python function");
  auto* object = reinterpret_cast<PyFunctionObject*>(function.ptr());
#if PY_MINOR_VERSION >= 12
  PyFunction_SetVectorcall(object, entry);  // It tells the interpreter too.
#else
  object->vectorcall = entry;
#endif
#if PY_MINOR_VERSION == 11
  if (called_directly) Py_SET_TYPE(object, uninlined_function_type());
#endif
}

}  // namespace stepwatch::python
