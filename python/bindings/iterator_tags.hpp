// What a fetch needs to know of each loader's iterator, for as long as that lives. Python's lock guards it.
#pragma once

#include <nanobind/nanobind.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>

namespace stepwatch::python {

struct IteratorTag {
  std::uint64_t loader_id = 0;
  std::optional<std::uint64_t> batch_size;
  std::optional<std::uint64_t> workers;
  pid_t first_pid = 0;  ///< Of its workers, or zero.
};

/// Nothing if it has none.
std::optional<IteratorTag> tag_of(PyObject* iterator);

/// It holds until Python code runs.
std::span<const pid_t> worker_pids_of(PyObject* iterator);

/// Nothing unless it is an integer from zero on.
std::optional<std::uint64_t> size_from(nanobind::handle number);

}  // namespace stepwatch::python
