// Reads a trace's JSON as it streams by. No I/O.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "import/trace.hpp"

namespace stepwatch::importer {

/// Gives the next block of text, valid until the next call, and an empty one at the end.
using TextSource = std::function<std::string_view()>;

/// They bound the memory that any input can take.
struct Limits {
  std::size_t depth = 64;              ///< Real traces nest less than ten deep.
  std::size_t value_bytes = 16 << 20;  ///< The longest real values are call stacks of some kilobytes.
  std::size_t spans = 100'000'000;     ///< 3.2 GB, from some 50 GB of JSON.
  std::size_t threads = 100'000;
};

/// Throws Error, with the cause as a clause: "it is cut short".
Trace parse_trace(const TextSource& source, const Limits& limits = {});
Trace parse_trace(std::string_view json, const Limits& limits = {});

}  // namespace stepwatch::importer
