// Reads a plain tensor's sizes where PyTorch keeps them. Its `shape` makes an object, and with cold caches that takes
// as long as the rest of a fetch's hook.
#pragma once

#include <Python.h>

#include <cstdint>
#include <span>

namespace stepwatch::python {

/// Empty for a scalar, for anything but a plain tensor, and for a layout that wasn't recognised. Then ask `shape_of`.
/// It holds until Python code runs.
std::span<const std::int64_t> sizes_in_place(PyObject* object);

}  // namespace stepwatch::python
