#include "diagnose/mismatch.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/wording.hpp"

namespace stepwatch::analysis {
namespace {

using log::CollectiveKind;

/// The ranks that wait on one group. A group's number is each process's own.
using GroupKey = std::pair<std::string_view, std::vector<log::RankRange>>;
using Meetings = std::map<GroupKey, Exits>;

log::Collective collective_of(const ExitState& exit) {
  return exit.timeline->collectives.last.value_or(log::Collective{});
}

/// Null unless it waits on one.
const log::ProcessGroup* group_of(const ExitState& exit) {
  const Timeline& timeline = *exit.timeline;
  return timeline.collectives.is_in_last ? timeline.properties.group(collective_of(exit).group) : nullptr;
}

GroupKey key_of(const log::ProcessGroup& group) { return {group.description, group.ranges}; }

/// Sizes may differ in some kinds, and a send meets a receive.
std::pair<CollectiveKind, std::uint64_t> call_of(const ExitState& exit) {
  const auto [kind, group, bytes, is_awaited] = collective_of(exit);
  if (is_point_to_point(kind)) return {CollectiveKind::send, 0};
  return {kind, kind == CollectiveKind::all_reduce || kind == CollectiveKind::broadcast ? bytes : 0};
}

Mismatch blame(Exits culprits, const Exits& others) {
  std::string what = "entered " + last_collective_text(*culprits.front()->timeline).value_or("") + ", while " +
                     ranks_text(ranks_of(others)) + " entered " +
                     last_collective_text(*others.front()->timeline).value_or("");
  return {.culprits = std::move(culprits), .what = std::move(what)};
}

/// The fewest are taken to be wrong.
std::optional<Mismatch> mismatch_within(const Exits& meeting) {
  std::map<std::pair<CollectiveKind, std::uint64_t>, Exits> by_call;
  for (const ExitState* exit : meeting) by_call[call_of(*exit)].push_back(exit);
  if (by_call.size() < 2) return std::nullopt;
  const auto [fewest, most] =
      std::ranges::minmax_element(by_call, {}, [](const auto& call) { return call.second.size(); });
  return blame(fewest->second, most->second);
}

}  // namespace

/// From the largest meeting, it follows the members that wait elsewhere, until that leads to a mismatch or back.
std::optional<Mismatch> mismatch_among(const AttemptEnd& attempt) {
  Meetings meetings;
  for (const ExitState& exit : attempt.exits) {
    if (const log::ProcessGroup* group = group_of(exit)) meetings[key_of(*group)].push_back(&exit);
  }
  auto meeting = std::ranges::max_element(meetings, {}, [](const auto& each) { return each.second.size(); });
  std::optional<Mismatch> found;
  for (std::set<GroupKey> seen; meeting != meetings.end();) {
    seen.insert(meeting->first);
    if (auto within = mismatch_within(meeting->second)) return within;
    const log::ProcessGroup* const group = group_of(*meeting->second.front());
    std::vector<std::int64_t> members = group == nullptr ? std::vector<std::int64_t>{} : group->ranks();
    std::ranges::sort(members);
    Exits absent = exits_where(attempt, [&](const ExitState& exit) {
      const log::ProcessGroup* const other = group_of(exit);
      return other != nullptr && key_of(*other) != meeting->first && std::ranges::binary_search(members, exit.rank);
    });
    if (absent.empty()) return std::nullopt;  // All are there, and the others only wait for them.
    const GroupKey next = key_of(*group_of(*absent.front()));
    if (seen.contains(next)) break;
    std::erase_if(absent, [&](const ExitState* exit) { return key_of(*group_of(*exit)) != next; });
    found = blame(std::move(absent), meeting->second);
    meeting = meetings.find(next);
  }
  return found;
}

}  // namespace stepwatch::analysis
