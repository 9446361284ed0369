// Sums the timers. Unlike scopes they overlap freely, and one thread may stop what another started.
#include "timeline/scope_tree.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace stepwatch::analysis {
namespace {

using log::Kind;

class TimerMatcher {
 public:
  TimerMatcher(const log::Contents& contents, SpanKeeper& keeper) : contents_(&contents), keeper_(&keeper) {}

  void add(const log::Event& event) {
    if (event.kind != Kind::timer_begin && event.kind != Kind::timer_end) return;
    SpillVector<std::int64_t>& starts = starts_[event.value];
    if (event.kind == Kind::timer_begin) {
      starts.push_back(event.time_ns);
    } else if (starts.empty()) {
      unmatched_.push_back(event);
    } else {
      count(event.value, {.begin_ns = starts.back(), .end_ns = event.time_ns});
      starts.pop_back();
    }
  }

  /// The events that have found no partner so far. They are forgotten.
  SpillVector<log::Event> take_unmatched() {
    for (const auto& [name, starts] : std::exchange(starts_, {})) {
      for (const std::int64_t time_ns : starts)
        unmatched_.push_back({.time_ns = time_ns, .kind = Kind::timer_begin, .value = name});
    }
    return std::exchange(unmatched_, {});
  }

  /// Of several starts without an end, all but the last must have lost theirs in a full ring.
  std::vector<ScopeNode> finish(std::int64_t end_ns) {
    for (const auto& [name, starts] : starts_) {
      if (!starts.empty()) count(name, {.begin_ns = starts.back(), .end_ns = end_ns});
    }
    std::vector<ScopeNode> nodes;
    nodes.reserve(totals_.size());
    for (auto& [name, node] : totals_) nodes.push_back(std::move(node));
    return nodes;
  }

 private:
  void count(std::uint64_t name, Interval time) {
    ScopeNode& node = totals_[name];
    if (node.count == 0) node.name = contents_->name(name);
    node.add_call(time);
    if (keeper_->wants_anything()) keeper_->add(Span::Type::timer, node.name, 0, time);
  }

  const log::Contents* contents_;
  SpanKeeper* keeper_;
  std::map<std::uint64_t, SpillVector<std::int64_t>> starts_;
  SpillVector<log::Event> unmatched_;
  std::map<std::uint64_t, ScopeNode> totals_;
};

}  // namespace

std::vector<ScopeNode> timer_totals(const log::Contents& contents, std::int64_t end_ns, SpanKeeper& keeper) {
  // Within each thread first, so that only the few that cross threads need sorting.
  TimerMatcher matcher{contents, keeper};
  SpillVector<log::Event> crossing;
  for (const auto& [id, stream] : contents.streams) {
    log::for_each_event(stream, [&matcher](const log::Event& event) { matcher.add(event); });
    crossing.append(matcher.take_unmatched());
  }
  std::ranges::sort(crossing, {}, &log::Event::time_ns);
  for (const log::Event& event : crossing) matcher.add(event);
  return matcher.finish(end_ns);
}

}  // namespace stepwatch::analysis
