// What ranks tell each other. Times travel with their names, so ranks need not agree on their timers.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stepwatch/timers.hpp"

namespace stepwatch::timing {

struct Reading {
  std::string name;
  Seconds elapsed{};      ///< Zero if it didn't run.
  bool is_asked = false;  ///< The rank wants it in its own table.
};
using Readings = std::vector<Reading>;

std::string encode_readings(const Readings& readings);
/// Throws Error if the bytes are something else, as when a rank was in another collective.
Readings decode_readings(std::string_view bytes);

/// A row for each of `names` that ran somewhere. Without names, for all: rank 0's, then those that each later
/// rank adds.
std::vector<TimerFigures> merge_readings(std::span<const Readings> ranks,
                                         const std::optional<std::vector<std::string>>& names);

}  // namespace stepwatch::timing
