// The size of a batch: its samples, its tokens and its padding.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <span>

#include "session/activity.hpp"

namespace stepwatch::python {

/// `loader` is the number of the one that it came from, and `batch` comes with its batch size.
void measure_batch(PyObject* object, std::uint64_t loader, session::Batch& batch);

/// Both are null if there is none.
struct FirstTensor {
  nanobind::object tensor;
  nanobind::object shape;
  bool is_input_ids = false;
};

/// It may be inside a list or a dict. In a dict, `input_ids` comes first.
FirstTensor first_tensor(std::span<PyObject* const> objects);

}  // namespace stepwatch::python
