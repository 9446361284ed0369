#pragma once

#include <filesystem>

#include "import/parser.hpp"

namespace stepwatch::importer {

/// Parses a file or a pipe, of JSON or gzipped JSON, whatever its name. Throws Error, as `parse_trace` does.
Trace read_trace(const std::filesystem::path& path, const Limits& limits = {});

}  // namespace stepwatch::importer
