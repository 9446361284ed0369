// Tells _step_listeners.py of each step's end.
#pragma once

#include <Python.h>

#include <cstdint>

namespace stepwatch::python {

/// Null in plain recording. Python's lock guards it.
inline constinit PyObject* step_listener = nullptr;

void call_step_listener(std::uint64_t steps);

inline void tell_step_listener(std::uint64_t steps) {
  if (step_listener != nullptr) [[unlikely]] {
    call_step_listener(steps);
  }
}

}  // namespace stepwatch::python
