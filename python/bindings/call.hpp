// One call of a hooked function.
#pragma once

#include <Python.h>

#include <span>

namespace stepwatch::python {

struct Call {
  PyObject* function;
  PyObject* const* args;
  std::size_t count;
  PyObject* keywords;

  [[nodiscard]] Py_ssize_t positional() const { return PyVectorcall_NARGS(count); }
  /// Null if it has no such positional one.
  [[nodiscard]] PyObject* argument(Py_ssize_t index) const {
    return index >= 0 && index < positional() ? args[index] : nullptr;
  }
  /// Null if none was given by that keyword.
  [[nodiscard]] PyObject* keyword(const char* name) const {
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
      if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, i), name) == 0) return args[positional() + i];
    }
    return nullptr;
  }
  /// Quicker, for an interned name and a caller that spells it out.
  [[nodiscard]] PyObject* keyword(const PyObject* name) const {
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
      if (PyTuple_GET_ITEM(keywords, i) == name) return args[positional() + i];
    }
    return nullptr;
  }
  /// Of all arguments, with those given by keyword.
  [[nodiscard]] std::span<PyObject* const> values() const {
    return {args, static_cast<std::size_t>(positional() + (keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords)))};
  }
  PyObject* through(vectorcallfunc entry) const { return entry(function, args, count, keywords); }
};

}  // namespace stepwatch::python
