// Starting a recording: which run it belongs to, and what its log says about the process.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "log/properties.hpp"

namespace stepwatch::session {

/// `stepwatch run` passes its run to the job in this variable.
inline constexpr const char* run_variable = "STEPWATCH_DIR";

/// Whether STEPWATCH_DISABLE turns all recording off.
bool is_disabled();

/// The run of the `stepwatch run` above this process. Empty if there is none.
std::filesystem::path launcher_run();

/// Claims a directory for a launcher. Empty arguments take their defaults. Throws Error.
std::filesystem::path claim_for_launcher(const std::filesystem::path& directory, std::string_view run_id);

/// Starts recording into `directory`, and returns the run: none, after a warning, if the disk has failed. Empty
/// arguments take their defaults. Under a launcher it records into the launcher's run too, or only there if it has no
/// usable place of its own. Throws Error.
std::filesystem::path start(const std::filesystem::path& directory, std::string_view run_id);

/// Ends the recording, if there is one.
void stop(log::Status status, std::string_view detail = {});

/// Opens the launcher's own log, which has no events and says how the command ended. Returns its path. Throws Error.
std::filesystem::path open_launcher_log(const std::filesystem::path& run, std::span<char* const> command);

/// Writes what `set_flops` was last given, if anything, into the open log.
void record_flops();

}  // namespace stepwatch::session
