// A cause is one thing that can be wrong with a job. A finding is a case of it in a run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/phases.hpp"

namespace stepwatch::analysis {

struct AttemptEnd;
struct Cause;
struct Evidence;

/// One setting, under the name that the job's own code has for it.
struct Change {
  std::string setting;
  std::string from;
  std::string to;

  bool operator==(const Change&) const = default;
};

struct Finding {
  const Cause* cause = nullptr;  ///< A rule leaves it to its caller.
  std::string headline;          ///< One sentence for the verdict.
  std::string evidence;
  std::string advice;
  double lost_share = 0;
  std::optional<double> speedup;
  bool speedup_is_bound = false;   ///< Following the advice gains at most that.
  std::optional<Change> change{};  // NOLINT(readability-redundant-member-init): if the advice is one setting.
  std::optional<log::Phase> phase;
  std::optional<std::vector<std::int64_t>> ranks;
  std::optional<std::uint64_t> step;
  std::optional<std::string> where;
  std::string source{};  // NOLINT(readability-redundant-member-init): the text at `where`, if it was recorded.
  std::vector<std::string> stack{};  // NOLINT(readability-redundant-member-init): most causes leave it out.
};

/// Whether one finding is only what another looks like from elsewhere. Such a symptom is left out of the report.
using SymptomTest = bool (*)(const Finding& symptom, const Finding& root, const Evidence& evidence);

struct Cause {
  std::string_view id;  ///< Public: it is the verdict, and a finding's `cause` in JSON.

  // Its rule is one of these two. That of a failure needs no finished step.
  std::optional<Finding> (*find)(const Evidence&) = nullptr;
  std::optional<Finding> (*find_failure)(const AttemptEnd&) = nullptr;

  SymptomTest is_symptom_of = nullptr;  ///< With its own finding as the symptom.
  SymptomTest explains = nullptr;       ///< With its own as the root, for one that may explain any other cause.
  const Cause* follows = nullptr;       ///< Whose finding comes first, whatever the two cost.

  /// Which line of its phase is the `where` of a finding that has none.
  enum class Place : std::uint8_t { none, line /* the costliest */, caller /* the one that sets the work off */ };
  Place place = Place::none;

  bool is_about_input = false;
  bool slows_every_phase = false;
  /// Its gain already allows for what the other ranks do meanwhile.
  bool gain_is_of_whole_job = false;
};

}  // namespace stepwatch::analysis
