// Puts a log into a window: piece by piece, or only its head, for the facts, and its latest steps.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "live/log_window.hpp"

namespace stepwatch::runs {

/// `LogWindow::add`, with the file's name in the Error.
std::size_t add_to_window(const std::filesystem::path& file, std::string_view bytes, analysis::LogWindow& window);

struct LogEnds {
  analysis::LogWindow window;
  std::uint64_t torn_bytes = 0;  ///< At the end, in no whole chunk yet.
};

/// Of the file's first `size` bytes. `budget` is the window's. Nothing if the log must be read whole: it is short, or
/// its last step is far from its end. Throws Error.
std::optional<LogEnds> read_ends(const std::filesystem::path& file, std::uint64_t size, std::size_t budget);

}  // namespace stepwatch::runs
