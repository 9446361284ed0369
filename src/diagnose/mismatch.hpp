// Why ranks that all wait in collectives never meet.
#pragma once

#include <optional>
#include <string>

#include "diagnose/failures.hpp"

namespace stepwatch::analysis {

struct Mismatch {
  Exits culprits;
  std::string what;  ///< What they did, as the rest of a sentence about them.
};

/// Nothing if the collectives that they are in fit together, or are unknown.
std::optional<Mismatch> mismatch_among(const AttemptEnd& attempt);

}  // namespace stepwatch::analysis
