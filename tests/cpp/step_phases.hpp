// A step's phases in a form that is easy to compare.
#pragma once

#include <cmath>
#include <map>
#include <string>

#include "script.hpp"

namespace stepwatch::test {

using Phases = std::map<std::string, std::int64_t>;

/// Milliseconds in each phase that has any.
inline Phases phases(const analysis::Step& step) {
  Phases result;
  for (const log::Phase phase : log::phases) {
    if (step.phase_s[index_of(phase)] > 0)
      result[std::string{name_of(phase)}] = std::llround(1e3 * step.phase_s[index_of(phase)]);
  }
  return result;
}

inline Phases phases(const Script& script, std::size_t step) { return phases(script.timeline().steps[step]); }

/// Those of a step of 8 ms, and `more`.
inline Phases plain_step(const Phases& more = {}) {
  Phases result{{"data", 1}, {"forward", 2}, {"backward", 4}, {"optimizer", 1}};
  for (const auto& [name, ms] : more) result[name] += ms;
  return result;
}

}  // namespace stepwatch::test
