// The files and folders that trials have made, as python/stepwatch/_trial/journal.py lists them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stepwatch::cli {

/// Removes the temporary ones, and those that were made during training. A folder goes only if it is empty then.
void remove_transient_files(const std::filesystem::path& journal);

/// After the last trial: removes the empty folders, and returns the outermost of what remains, but for caches.
std::vector<std::string> tidy_leftovers(const std::filesystem::path& journal);

}  // namespace stepwatch::cli
