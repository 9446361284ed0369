// The settings that `run --apply` can change, and when `try` thinks each worth a trial.
// python/stepwatch/_apply makes the changes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "diagnose/input_profile.hpp"
#include "diagnose/report.hpp"

namespace stepwatch::trials {

using analysis::Change;
/// At most one for each setting, in the order of the table.
using Changes = std::vector<Change>;

/// What a recording shows.
struct Observed {
  analysis::Measured measured;
  const analysis::ProcessProperties& job;
  analysis::InputProfile input;
};

struct Setting {
  enum class Group : std::uint8_t {
    alone,
    cores,  ///< These share the processor's cores, so one may help only with another.
    slow_to_start,
  };

  std::string_view name;
  std::string_view words{};  // NOLINT(readability-redundant-member-init): its values, as "a|b", unless it is a count.
  std::int64_t min_count = 0;
  bool changes_arithmetic = false;
  Group group = Group::alone;
  /// A value to try, besides that of a finding or a lever.
  std::optional<std::string> (*propose)(const Observed&) = nullptr;
  /// To try if the job refuses that value.
  std::string_view fallback{};  // NOLINT(readability-redundant-member-init)
};

/// It must be in the table.
const Setting& setting_of(const Change& change);

/// From SETTING=VALUE. Throws Error.
Change parse_change(std::string_view text);
/// SETTING=VALUE, for each.
std::vector<std::string> assignments(const Changes& changes);
std::string changes_text(const Changes& changes);

/// Whether any of them is.
bool is_in(Setting::Group group, const Changes& changes);
/// Only one of two such can be kept: they have a setting in common, or both share the cores out.
bool are_rivals(const Changes& one, const Changes& other);
/// A change in `more` replaces one of the same setting, but for what that was at first.
Changes merged(const Changes& changes, const Changes& more);

/// The changes that may speed the job up, each by itself. Its report has measured steps.
Changes propose(const analysis::Job& job, const analysis::Report& report);

}  // namespace stepwatch::trials
