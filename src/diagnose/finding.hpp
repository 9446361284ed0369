// What is wrong with a run, and what to do about it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "log/event.hpp"

namespace stepwatch::analysis {

struct Finding {
  std::string cause;
  std::string headline;  ///< One sentence for the verdict.
  std::string evidence;
  std::string advice;
  double lost_share = 0;
  std::optional<double> speedup;
  std::optional<log::Phase> phase;
  std::optional<std::vector<std::int64_t>> ranks;
  std::optional<std::uint64_t> step;
  std::optional<std::string> where;
  std::vector<std::string> stack{};  // NOLINT(readability-redundant-member-init): most causes leave it out.
};

}  // namespace stepwatch::analysis
