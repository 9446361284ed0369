// PyTorch's structures differ from release to release, so their members are found by their values in an example.
#include "tensor_layout.hpp"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "bindings.hpp"
#include "c_api.hpp"
#include "log/torch_names.hpp"
#include "tensor.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;

/// A `TensorImpl` keeps no more sizes than this within itself.
constexpr std::int64_t max_inline_sizes = 5;
/// No `TensorImpl` is shorter than this, and its sizes come earlier.
constexpr std::size_t searched_words = 18;

struct TensorLayout {
  const PyTypeObject* type = nullptr;   ///< Null until the rest is known.
  std::size_t implementation_word = 0;  ///< Of the Python object.
  /// The first word of a plain `TensorImpl`. Nested, sparse and lazy tensors have subclasses, and other sizes.
  std::int64_t virtual_table = 0;
  std::size_t dimensions_word = 0;  ///< Of the `TensorImpl`. The sizes follow it.
};
constinit TensorLayout tensor_layout;

std::span<const std::int64_t* const> pointers_in(const PyObject* object, std::size_t count) {
  return {reinterpret_cast<const std::int64_t* const*>(object), count};
}

void learn_tensor_layout(nb::handle example) {
  const nb::object address = attribute(example, nb::str(torch_names::implementation_attribute));
  const nb::object shape = shape_of(example);
  if (!Py_IS_TYPE(example.ptr(), tensor_type) || !address || !PyLong_Check(address.ptr()) || !shape) return;
  const auto pointers = pointers_in(example.ptr(), static_cast<std::size_t>(tensor_type->tp_basicsize) / sizeof(void*));
  const auto implementation = std::ranges::find(pointers, PyLong_AsVoidPtr(address.ptr()));
  if (implementation == pointers.end() || *implementation == nullptr) return;

  std::vector<std::int64_t> wanted{PyTuple_GET_SIZE(shape.ptr())};
  for (const nb::handle size : shape) wanted.push_back(nb::cast<std::int64_t>(size));
  const std::span words{*implementation, searched_words};
  const auto found = std::ranges::search(words, wanted);
  if (found.empty()) return;
  tensor_layout = {.type = tensor_type,
                   .implementation_word = static_cast<std::size_t>(implementation - pointers.begin()),
                   .virtual_table = words.front(),
                   .dimensions_word = static_cast<std::size_t>(found.begin() - words.begin())};
}

}  // namespace

[[gnu::hot]] std::span<const std::int64_t> sizes_in_place(PyObject* object) {
  if (Py_TYPE(object) != tensor_layout.type) return {};
  const std::int64_t* const words = pointers_in(object, tensor_layout.implementation_word + 1).back();
  if (words == nullptr || words[0] != tensor_layout.virtual_table) return {};
  const std::int64_t* const dimensions = words + tensor_layout.dimensions_word;
  return {dimensions + 1, static_cast<std::size_t>(*dimensions <= max_inline_sizes ? *dimensions : 0)};
}

void bind_tensor_layout(nb::module_& module) { module.def("learn_tensor_layout", learn_tensor_layout); }

}  // namespace stepwatch::python
