#include "timeline/outside_clock.hpp"

#include <algorithm>
#include <utility>

#include "log/phase_edge.hpp"

namespace stepwatch::analysis {

OutsideClock::OutsideClock(const Timeline& timeline, std::initializer_list<std::span<const Interval>> unseen)
    : steps_(timeline.steps), placed_ns_(timeline.first_step_begin_ns) {
  elsewhere_.append(timeline.breaks);
  for (const std::span<const Interval> times : unseen) elsewhere_.append(times);
  elsewhere_.resize(unite(elsewhere_));
}

void OutsideClock::add(const log::Event& event, std::int64_t placed_ns) {
  if (steps_.empty()) return;
  const Interval time{.begin_ns = placed_ns_, .end_ns = std::min(event.time_ns, steps_.back().end_ns)};
  if (all_open_ == 0 && time.length_ns() > 0) {
    now_.ns += time.length_ns() - overlap_ns(elsewhere_, time);
    while (steps_[step_].end_ns < time.end_ns) ++step_;
  }
  placed_ns_ = std::max(placed_ns_, placed_ns);

  if (event.kind == log::Kind::gap) {
    open_.fill(0);
    all_open_ = 0;
  }
  const auto edge = phase_edge(event);
  if (!edge || edge->phase == log::Phase::other) return;
  if (is_compute(edge->phase)) ++now_.compute_edges;
  std::int64_t& open = open_[index_of(edge->phase)];
  const std::int64_t change = edge->is_begin ? 1 : -std::min<std::int64_t>(open, 1);
  open += change;
  all_open_ += change;
}

void OutsideClock::add_since(Time begin, std::vector<double>& ns_by_group) const {
  if (now_.ns == begin.ns || now_.compute_edges != begin.compute_edges) return;
  const std::size_t group = step_group_of(step_);
  ns_by_group.resize(std::max(ns_by_group.size(), group + 1));
  ns_by_group[group] += static_cast<double>(now_.ns - begin.ns);
}

}  // namespace stepwatch::analysis
