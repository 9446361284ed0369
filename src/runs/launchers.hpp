// Launchers that share a run, as those of a job's nodes do.
#pragma once

#include <filesystem>

namespace stepwatch::runs {

/// Whether the launcher that has just closed this log is the last of its run to end, and so the one that can report on
/// all of it. Of several that end together, one is. Throws Error.
bool claim_report(const std::filesystem::path& launcher_log);

}  // namespace stepwatch::runs
