#include "timeline/device_time.hpp"

#include <utility>

namespace stepwatch::analysis {
namespace {

/// Two threads' times can disagree by a little, because they are converted from ticks at different moments.
constexpr std::int64_t clock_slack_ns = 1'000'000;

/// How many marks after `mark` that one was made. Earlier ones come out in the upper half of the range.
std::uint64_t marks_between(const log::Event& mark, const ReachedMark& reached) {
  return (reached.value - mark.value) & log::mark_number_mask;
}

}  // namespace

/// The first that is about this mark or a later one. They are logged in the order of the marks of all threads.
const ReachedMark* DevicePlacer::find(const log::Event& mark) {
  for (; position_ < reached_->size(); ++position_) {
    const ReachedMark& reached = (*reached_)[position_];
    const bool is_earlier =
        reached.logged_ns < mark.time_ns - clock_slack_ns || marks_between(mark, reached) > log::mark_number_mask / 2;
    if (!is_earlier) return &reached;
  }
  return nullptr;
}

void DevicePlacer::take_mark(const log::Event& mark) {
  next_device_time_ns_ = unknown_ns;
  const ReachedMark* reached = find(mark);
  if (reached == nullptr || marks_between(mark, *reached) != 0) return;
  const std::uint64_t ago_us = reached->value >> log::mark_number_bits;
  if (ago_us == log::never_reached || std::cmp_greater(ago_us, reached->logged_ns / 1000)) return;
  next_device_time_ns_ = reached->logged_ns - (1000 * static_cast<std::int64_t>(ago_us));
  busy_until_ns_ = std::max(busy_until_ns_, next_device_time_ns_);
}

void DevicePlacer::forget_passed(ReachedMarks& reached) {
  reached.erase(reached.begin(), reached.begin() + static_cast<std::ptrdiff_t>(std::exchange(position_, 0)));
}

void place_pauses(const log::Stream& training, const ReachedMarks& reached, std::span<Interval> pauses) {
  if (reached.empty() || pauses.empty()) return;
  DevicePlacer placer{reached};
  log::for_each_event(training, [&](const log::Event& event) {
    for (; !pauses.empty() && pauses.front().begin_ns < event.time_ns; pauses = pauses.subspan(1)) {
      pauses.front() = placer.place(pauses.front());
    }
    placer.place(event);
  });
  for (Interval& pause : pauses) pause = placer.place(pause);
}

void HostView::add(const log::Event& event, const log::Event& placed, const DevicePlacer& placer,
                   std::optional<log::Phase> open_phase) {
  const std::size_t steps = timeline_->steps.size();
  if (event.kind == log::Kind::device_mark) {
    const std::size_t step = bounds_.size() - 1;
    const std::int64_t busy_ns = placed.time_ns - std::max(event.time_ns, previous_ns_);
    if (busy_ns > 0 && step < steps && (!open_phase || open_phase == log::Phase::communication)) {
      SpillVector<float>& busy_s = open_phase ? timeline_->communication_on_device_s : timeline_->other_on_device_s;
      busy_s.resize(steps);
      busy_s[step] += static_cast<float>(to_seconds(busy_ns));
    }
  } else {
    if (placer.device_time_ns() && event.kind != log::Kind::scope_begin && event.kind != log::Kind::scope_end) {
      timeline_->has_device_time = true;
    }
    while (bounds_.size() <= steps && timeline_->begin_ns(bounds_.size()) <= placed.time_ns) {
      bounds_.push_back(std::min(event.time_ns, timeline_->begin_ns(bounds_.size())));
    }
  }
  previous_ns_ = placed.time_ns;
}

SpillVector<std::int64_t> HostView::take_step_bounds() {
  while (bounds_.size() <= timeline_->steps.size()) bounds_.push_back(timeline_->begin_ns(bounds_.size()));
  timeline_->other_on_device_s.resize(timeline_->steps.size());
  return std::move(bounds_);
}

}  // namespace stepwatch::analysis
