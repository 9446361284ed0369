// `hang` and `crash`. Unlike the other causes they need no finished step. docs/reference/hangs.md has the rules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/report.hpp"
#include "job/exit_state.hpp"

namespace stepwatch::analysis {

/// Puts them before the report's other findings, the latest first.
void add_failures(const Job& job, Report& report);

/// Why a live job stands still: a hang, or the crash that its ranks still wait for.
std::optional<Finding> hang_going_on(const Job& job);

// What the two have in common.

inline constexpr const char* left_early_advice =
    "Give every rank the same number of batches and collectives, or use DDP's join().";

using Exits = std::vector<const ExitState*>;

template <typename Test>
Exits exits_where(const AttemptEnd& attempt, Test test) {
  Exits found;
  for (const ExitState& exit : attempt.exits) {
    if (test(exit)) found.push_back(&exit);
  }
  return found;
}

std::vector<std::int64_t> ranks_of(const Exits& exits);
/// "Rank 3 on node7", "Ranks 0-2", or "The job" if it has only one.
std::string subject_text(const AttemptEnd& attempt, const Exits& exits);
/// "in step 60, in forward, at train.py:12 in forward".
std::string place_text(const Finding& finding);
void take_stack(const log::ThreadStack* stack, Finding& finding);

}  // namespace stepwatch::analysis
