// The text that timers print. Scripts parse the tables, so every character counts, and no locale has a say.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "stepwatch/timers.hpp"

namespace stepwatch::timing {

/// Nothing if there are no rows.
std::optional<std::string> format_table(std::span<const TimerFigures> rows, LogOption option, bool several_ranks);

std::string shortest(double number);

/// Not record::warn_once: a misused timer must not use up the recording's one warning.
void warn(std::string_view message) noexcept;

}  // namespace stepwatch::timing
