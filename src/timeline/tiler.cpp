#include "timeline/tiler.hpp"

#include <algorithm>
#include <utility>

#include "log/phase_edge.hpp"

namespace stepwatch::analysis {
namespace {

using log::Phase;

/// Whether `now_ns` is inside one of `intervals`. Drops those that are over, and shortens `until_ns` to the
/// time for which the answer holds.
bool is_inside(std::span<const Interval>& intervals, std::int64_t now_ns, std::int64_t& until_ns) {
  while (!intervals.empty() && intervals.front().end_ns <= now_ns) intervals = intervals.subspan(1);
  if (intervals.empty()) return false;
  const bool inside = intervals.front().begin_ns <= now_ns;
  until_ns = std::min(until_ns, inside ? intervals.front().end_ns : intervals.front().begin_ns);
  return inside;
}

}  // namespace

Tiler::Tiler(std::int64_t begin_ns, std::span<Step> steps, std::span<const Interval> evaluations,
             std::span<const Interval> gc_pauses, std::span<const Interval> breaks,
             std::span<const Interval> generations)
    : now_ns_(begin_ns),
      next_change_ns_(begin_ns),
      steps_(steps),
      evaluations_(evaluations),
      gc_pauses_(gc_pauses),
      breaks_(breaks),
      generations_(generations) {}

Phase Tiler::owner(bool evaluating) const {
  const Phase innermost = open_.empty() ? Phase::other : open_.back();
  const bool is_of_model = innermost == Phase::forward || innermost == Phase::generation || open_.empty();
  if (evaluating && (is_of_model || innermost == Phase::data || innermost == Phase::backward)) return Phase::evaluation;
  return is_in_generation_ && is_of_model ? Phase::generation : innermost;
}

[[gnu::noinline]] void Tiler::begin_tile(Phase phase) {
  if (phase == tile_phase_) return;
  if (tile_phase_ != Phase::other) on_tile(tile_phase_, {.begin_ns = tile_begin_ns_, .end_ns = now_ns_});
  tile_phase_ = phase;
  tile_begin_ns_ = now_ns_;
}

void Tiler::look_ahead() {
  next_change_ns_ = std::max(steps_.front().end_ns, now_ns_);
  is_paused_ = is_inside(gc_pauses_, now_ns_, next_change_ns_);
  is_in_evaluation_ = is_inside(evaluations_, now_ns_, next_change_ns_);
  is_in_generation_ = is_inside(generations_, now_ns_, next_change_ns_);
  is_in_break_ = is_inside(breaks_, now_ns_, next_change_ns_);
}

void Tiler::end_step() {
  if (on_tile) begin_tile(Phase::other);
  std::ranges::transform(step_ns_, steps_.front().phase_s.begin(),
                         [](std::int64_t ns) { return static_cast<float>(static_cast<double>(ns) * 1e-9); });
  step_ns_.fill(0);
  steps_ = steps_.subspan(1);
}

/// Nothing changes before that time.
inline void Tiler::tile_until(std::int64_t time_ns) {
  was_evaluating_ = is_in_evaluation_ || open_evaluations_ > 0;
  latest_tile_ = is_paused_ ? Phase::gc : owner(was_evaluating_);
  if (on_tile) begin_tile(is_in_break_ ? Phase::other : latest_tile_);
  if (!is_in_break_) step_ns_[index_of(latest_tile_)] += time_ns - now_ns_;
  now_ns_ = time_ns;
}

void Tiler::advance_to(std::int64_t time_ns) {
  while (now_ns_ < time_ns && !steps_.empty()) {
    if (now_ns_ >= next_change_ns_) look_ahead();
    tile_until(std::min(time_ns, next_change_ns_));
    if (now_ns_ >= steps_.front().end_ns) end_step();
  }
}

/// Returns whether it was open. Generators and tasks end their spans in any order.
inline bool Tiler::close(Phase phase) {
  if (!open_.empty() && open_.back() == phase) {
    open_.pop_back();
    return true;
  }
  const auto found = std::ranges::find(open_.rbegin(), open_.rend(), phase);
  if (found == open_.rend()) return false;
  open_.erase(std::prev(found.base()));
  return true;
}

void Tiler::take(const log::Event& event) {
  if (event.kind == log::Kind::phase_raised && raised_in_ == Phase::other) {
    raised_in_ = log::phase_numbered(event.value).value_or(Phase::other);
  }
  const auto edge = phase_edge(event);
  if (!edge && event.kind != log::Kind::gap) return;  // After a gap, the ends of open spans may never come.
  if (now_ns_ < event.time_ns && event.time_ns < next_change_ns_) {
    tile_until(event.time_ns);
  } else {
    advance_to(event.time_ns);
  }
  if (!edge || open_.size() >= max_open_spans) {
    open_.clear();
    open_evaluations_ = 0;
  }
  if (!edge) return;

  const int evaluations = edge->phase == Phase::evaluation ? 1 : 0;
  if (edge->is_begin) {
    open_.push_back(edge->phase);
    open_evaluations_ += evaluations;
    raised_in_ = Phase::other;
  } else if (close(edge->phase)) {
    open_evaluations_ -= evaluations;
    if (edge->raised && raised_in_ == Phase::other) raised_in_ = edge->phase;
  }
}

}  // namespace stepwatch::analysis
