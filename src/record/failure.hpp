// Where our own failures stop: one warning, and the job goes on.
#pragma once

#include <exception>
#include <string_view>

namespace stepwatch::record {

/// For what must not use up the recording's one warning, such as a misused timer.
void print_warning(std::string_view message) noexcept;

/// Prints the process's first warning on stderr, and no later one.
void warn_once(std::string_view message) noexcept;

/// For a failure that costs the log itself. The first of these is printed even after another warning.
void warn_of_loss(std::string_view message) noexcept;

/// For a process whose failures another one will meet too, and report.
void mute_warnings(bool muted) noexcept;

template <typename Action>
void contain(const Action& action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    warn_once(error.what());
  }
}

}  // namespace stepwatch::record
