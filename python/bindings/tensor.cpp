#include "tensor.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "c_api.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;

struct TensorNames {
  PyObject* shape = PyUnicode_InternFromString("shape");
  PyObject* dtype = PyUnicode_InternFromString("dtype");
  PyObject* is_leaf = PyUnicode_InternFromString("is_leaf");
  PyObject* is_cpu = PyUnicode_InternFromString("is_cpu");
  PyObject* stride = PyUnicode_InternFromString("stride");
  PyObject* data_ptr = PyUnicode_InternFromString("data_ptr");
  PyObject* storage = PyUnicode_InternFromString("untyped_storage");
  PyObject* storage_offset = PyUnicode_InternFromString("storage_offset");
  PyObject* nbytes = PyUnicode_InternFromString("nbytes");
  PyObject* element_size = PyUnicode_InternFromString("element_size");
  PyObject* is_floating_point = PyUnicode_InternFromString("is_floating_point");
};

const TensorNames& tensor_names() {
  static const TensorNames names;
  return names;
}

nb::object result_of(nb::handle tensor, PyObject* method) {
  return tolerate(PyObject_CallMethodNoArgs(tensor.ptr(), method));
}

std::int64_t integer_in(nb::handle number) {
  return number && PyLong_CheckExact(number.ptr()) ? PyLong_AsLongLong(number.ptr()) : 0;
}

std::vector<std::int64_t> integers_in(nb::handle tuple) {
  std::vector<std::int64_t> integers;
  if (!tuple || !PyTuple_Check(tuple.ptr())) return integers;
  for (const nb::handle number : nb::borrow<nb::tuple>(tuple)) integers.push_back(integer_in(number));
  return integers;
}

/// In items, from the first to the last.
std::int64_t extent_of(const TensorMemory& memory) {
  std::int64_t extent = 1;
  for (std::size_t i = 0; i < memory.sizes.size(); ++i) extent += (memory.sizes[i] - 1) * memory.strides[i];
  return extent;
}

/// `test` gets the bits of an item.
template <typename Test>
double sampled_share(const TensorMemory& memory, const Test& test) {
  constexpr std::int64_t samples = 256;
  constexpr double golden_ratio = std::numbers::phi;  // Its multiples keep step with no row or column.
  const std::int64_t extent = extent_of(memory);
  double passed = 0;
  for (std::int64_t i = 1; i <= samples; ++i) {
    const double position = std::fmod(golden_ratio * static_cast<double>(i), 1.0) * static_cast<double>(extent);
    std::uint64_t bits = 0;
    std::memcpy(&bits, memory.data + (memory.item_bytes * static_cast<std::int64_t>(position)),
                static_cast<std::size_t>(memory.item_bytes));
    passed += test(bits) ? 1 : 0;
  }
  return passed / samples;
}

}  // namespace

[[gnu::hot]] nb::object shape_of(nb::handle tensor) {
  nb::object shape = attribute(tensor, tensor_names().shape);
  return shape && PyTuple_Check(shape.ptr()) ? shape : nb::object{};
}

[[gnu::hot]] std::uint64_t dimension_of(nb::handle shape, Py_ssize_t dimension) {
  if (!shape || dimension >= PyTuple_GET_SIZE(shape.ptr())) return 0;
  PyObject* const size = PyTuple_GET_ITEM(shape.ptr(), dimension);
  return PyLong_Check(size) ? PyLong_AsUnsignedLongLongMask(size) : 0;
}

[[gnu::hot]] std::optional<std::uint64_t> elements_of(nb::handle shape, Py_ssize_t dimensions) {
  if (!shape) return std::nullopt;
  std::uint64_t elements = 1;
  for (Py_ssize_t i = 0; i < std::min(dimensions, PyTuple_GET_SIZE(shape.ptr())); ++i) {
    PyObject* const size = PyTuple_GET_ITEM(shape.ptr(), i);
    if (!PyLong_Check(size)) return std::nullopt;
    elements *= PyLong_AsUnsignedLongLongMask(size);
  }
  return elements;
}

std::uint64_t bytes_of(nb::handle object) {
  if (Py_TYPE(object.ptr()) != tensor_type && Py_TYPE(object.ptr()) != parameter_class) return 0;
  return static_cast<std::uint64_t>(integer_in(attribute(object, tensor_names().nbytes)));
}

[[gnu::hot]] bool has_indices(nb::handle tensor) {
  const nb::object dtype = attribute(tensor, tensor_names().dtype);
  return dtype && std::ranges::count(index_dtypes, dtype.ptr()) > 0;
}

bool is_computed(nb::handle tensor) { return attribute(tensor, tensor_names().is_leaf).is(Py_False); }

std::optional<TensorMemory> memory_of(nb::handle tensor) {
  const TensorNames& names = tensor_names();
  if (!is_tensor(tensor.ptr()) || !attribute(tensor, names.is_cpu).is(Py_True)) return std::nullopt;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how PyTorch gives it.
  TensorMemory memory{.data = reinterpret_cast<const std::byte*>(integer_in(result_of(tensor, names.data_ptr))),
                      .item_bytes = integer_in(result_of(tensor, names.element_size)),
                      .is_float = result_of(tensor, names.is_floating_point).is(Py_True),
                      .sizes = integers_in(shape_of(tensor)),
                      .strides = integers_in(result_of(tensor, names.stride))};
  for (const std::int64_t size : memory.sizes) memory.elements *= size;
  const bool has_usual_items =
      std::has_single_bit(static_cast<std::uint64_t>(memory.item_bytes)) && memory.item_bytes <= 8;
  const bool is_dense = memory.data != nullptr && !memory.sizes.empty() && memory.sizes.size() == memory.strides.size();
  if (!is_dense || !has_usual_items || memory.elements <= 0) return std::nullopt;
  // FSDP frees the storage under a tensor, and under all its views.
  const nb::object storage = result_of(tensor, names.storage);
  const std::int64_t items = integer_in(result_of(tensor, names.storage_offset)) + extent_of(memory);
  if (!storage || items * memory.item_bytes > integer_in(result_of(storage, names.nbytes))) return std::nullopt;
  return memory;
}

double share_of_bits(const TensorMemory& memory, std::uint64_t wanted) {
  return sampled_share(memory, [wanted](std::uint64_t bits) { return bits == wanted; });
}

double denormal_share(const TensorMemory& memory) {
  constexpr std::uint64_t exponent_bits = 0x7F80'0000;
  constexpr std::uint64_t fraction_bits = 0x007F'FFFF;
  if (!memory.is_float || memory.item_bytes != sizeof(float)) return 0;
  return sampled_share(memory,
                       [](std::uint64_t bits) { return (bits & exponent_bits) == 0 && (bits & fraction_bits) != 0; });
}

}  // namespace stepwatch::python
