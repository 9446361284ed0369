// From trace files to a run on disk.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace stepwatch::importer {

struct Imported {
  std::filesystem::path directory;
  std::size_t traces = 0;
  std::string warning;  ///< Empty if there is none.
};

/// `sources` are traces, or directories of them. An empty `directory` means a new one in `stepwatch-runs/`.
/// Throws Error, and then leaves nothing behind.
Imported import_traces(std::span<const std::filesystem::path> sources, const std::filesystem::path& directory);

}  // namespace stepwatch::importer
