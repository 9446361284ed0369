#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <optional>

#include "base/file.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {

/// Carries small values to or from a forked child, each in one piece.
struct Pipe {
  /// Throws Error.
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe: " + last_error().message());
    reader = File{ends[0]};
    writer = File{ends[1]};
  }

  /// False if nobody is left to read it.
  template <typename Value>
  bool send(const Value& value) const {  // NOLINT(modernize-use-nodiscard): most senders don't care.
    return ::write(writer.descriptor(), &value, sizeof value) == sizeof value;
  }

  /// Nothing if nobody is left to write.
  template <typename Value>
  [[nodiscard]] std::optional<Value> receive() const {
    Value value{};
    return ::read(reader.descriptor(), &value, sizeof value) == sizeof value ? std::optional{value} : std::nullopt;
  }

  File reader;
  File writer;
};

}  // namespace stepwatch::cli
