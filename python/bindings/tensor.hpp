// Reads a tensor without running any of PyTorch's operations, or any Python.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace stepwatch::python {

/// Null in a job without PyTorch.
inline PyTypeObject* tensor_type = nullptr;
inline PyTypeObject* parameter_class = nullptr;
inline std::array<PyObject*, 2> index_dtypes{};

inline bool is_tensor(PyObject* object) {
  return tensor_type != nullptr && PyObject_TypeCheck(object, tensor_type) != 0;
}

/// A tuple, or null.
nanobind::object shape_of(nanobind::handle tensor);

/// Zero if it has no such dimension, or that is no plain number.
std::uint64_t dimension_of(nanobind::handle shape, Py_ssize_t dimension);

/// Of a shape's first `dimensions`. Nothing if one is no plain number, as in a nested tensor.
std::optional<std::uint64_t> elements_of(nanobind::handle shape, Py_ssize_t dimensions = PY_SSIZE_T_MAX);

/// Zero for what is no tensor, or is of a subclass that may run Python.
std::uint64_t bytes_of(nanobind::handle object);

/// Whether its items are of a type that indexes an embedding.
bool has_indices(nanobind::handle tensor);

/// Whether autograd has recorded an operation that made it.
bool is_computed(nanobind::handle tensor);

/// It holds for as long as the tensor lives and the GIL is kept.
struct TensorMemory {
  const std::byte* data = nullptr;
  std::int64_t item_bytes = 0;
  bool is_float = false;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;
  std::int64_t elements = 1;
};

/// Nothing unless it is dense, not empty and on the CPU. Reading one on a device would wait for that device.
std::optional<TensorMemory> memory_of(nanobind::handle tensor);

/// Nothing for null or a subclass either, since that may run Python or have no memory of its own.
inline std::optional<TensorMemory> memory_of_plain(nanobind::handle tensor) {
  return tensor && Py_TYPE(tensor.ptr()) == tensor_type ? memory_of(tensor) : std::nullopt;
}

/// Of its items, from a sample. Both go by the bits, which the processor's mode can't change.
double share_of_bits(const TensorMemory& memory, std::uint64_t wanted);
double denormal_share(const TensorMemory& memory);

}  // namespace stepwatch::python
