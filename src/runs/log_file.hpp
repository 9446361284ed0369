// Reading a log whose process may still be writing it, or may have died before its end.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "log/properties.hpp"

namespace stepwatch::runs {

/// Throws Error.
[[noreturn]] void fail_to_read(const std::filesystem::path& file, const std::string& reason);

/// Zero if the file has been deleted. Throws Error.
std::uint64_t current_size(const std::filesystem::path& file);

/// Fewer bytes if the file is shorter by now. Throws Error.
void append_bytes(const std::filesystem::path& file, std::uint64_t offset, std::size_t count, std::string& bytes);

struct Recovery {
  /// Whether the process is known to be running, which only its own host can tell.
  bool is_alive = false;
  /// Of the process, unless the log or the tail has an ending.
  log::Status status = log::Status::running;
  /// What follows the log, in the log's format. The process may have added to its log just before it died, so read
  /// the rest of that first, and use this only if there is still no ending.
  std::string tail;
};

/// Salvages the ring of a dead process, or reads the tail that an earlier reader saved. `properties` are those that
/// have been read from `file` so far. Throws Error.
Recovery recover(const std::filesystem::path& file, const log::Properties& properties);

}  // namespace stepwatch::runs
