// The text that timers print. Scripts parse the tables, so every character counts, and no locale has a say.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "stepwatch/timers.hpp"

namespace stepwatch::timing {

/// Nothing if there are no rows.
std::optional<std::string> format_table(std::span<const TimerFigures> rows, LogOption option, bool several_ranks);

std::string shortest(double number);

}  // namespace stepwatch::timing
