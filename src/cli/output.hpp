#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "output/export/exports.hpp"

namespace stepwatch::cli {

inline bool is_stdout(const std::filesystem::path& path) { return path.empty() || path == "-"; }

/// Writes what `produce` gives its sink to `path`. A file is replaced whole or not at all, and keeps its
/// permissions. A run's own files never are. Throws Error.
void write_output(const std::filesystem::path& path, const std::function<void(const output::Sink&)>& produce);

inline void write_output(const std::filesystem::path& path, std::string_view text) {
  write_output(path, [text](const output::Sink& sink) { sink(text); });
}

}  // namespace stepwatch::cli
