#include <array>

#include "bindings.hpp"
#include "c_api.hpp"
#include "model_input.hpp"
#include "session/marks.hpp"
#include "stepwatch/stepwatch.hpp"
#include "tracer/control.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;

/// Counts are summed as doubles, which are exact up to here.
constexpr long long max_count = 1LL << 53U;

bool read_count(const char* name, PyObject* given, std::optional<std::uint64_t>& count) {
  if (given == Py_None) return true;
  const auto whole = nb::steal(PyNumber_Index(given));  // NumPy's integers and tensors too.
  if (!whole) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) return false;
    PyErr_Format(PyExc_TypeError, "%s must be a whole number or None, not %s", name, Py_TYPE(given)->tp_name);
    return false;
  }
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(whole.ptr(), &overflow);
  if (value < 0 || value > max_count) {
    PyErr_Format(PyExc_ValueError, "%s must be from 0 to 2**53, not %S", name, whole.ptr());
    return false;
  }
  count = static_cast<std::uint64_t>(value);
  return true;
}

PyObject* end_step(PyObject* /*module*/, PyObject* args, PyObject* keywords) {
  static constexpr std::array<const char*, 4> names{"samples", "tokens", "index", nullptr};
  PyObject* samples = Py_None;
  PyObject* tokens = Py_None;
  PyObject* index = Py_None;
  StepCounts counts;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the parameter lacks its const before Python 3.13.
  auto* const keyword_names = const_cast<char**>(names.data());
  if (PyArg_ParseTupleAndKeywords(args, keywords, "|OOO:step", keyword_names, &samples, &tokens, &index) == 0 ||
      !read_count("samples", samples, counts.samples) || !read_count("tokens", tokens, counts.tokens) ||
      !read_count("index", index, counts.index)) {
    return nullptr;
  }
  open_if_pending();
  session::mark_if_gpu_is_used();
  step(counts);
  set_batch_is_counted(false);
  tracing::after_step(log::Kind::step);
  Py_RETURN_NONE;
}

}  // namespace

void bind_step(nb::module_& module) {
  static PyMethodDef definition{
      .ml_name = "step",
      .ml_meth = as_method(end_step),
      .ml_flags = METH_VARARGS | METH_KEYWORDS,
      .ml_doc =
          "step(samples=None, tokens=None, index=None)\n--\n\n"
          "End a step, with this rank's counts. One call turns off the detection of steps in this process.\n"
          "`index` is this step's number in a resumed run; later steps count on from it."};
  add_builtin(module, definition);
}

}  // namespace stepwatch::python
