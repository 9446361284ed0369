#include "session/detail/trace_builder.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <ranges>
#include <utility>

#include "base/system_calls.hpp"
#include "log/phase_edge.hpp"
#include "record/clock.hpp"
#include "record/record.hpp"
#include "session/marks.hpp"
#include "session/watchdog/watchdog.hpp"

namespace stepwatch::session {
namespace {

/// The interpreter's own work for an event can't be timed. It is taken to be half the time since the last, up to this.
constexpr std::int64_t max_dispatch_ns = 150;
/// Some 50,000 events. An optimizer that loops over 300 parameters needs fewer.
constexpr std::int64_t max_waste_ns = 10'000'000;
/// An event that takes longer has lost its core, or has met something for the first time. Neither is waste.
constexpr std::int64_t longest_event_ns = 50'000;
/// Launching a kernel takes longer, so a shorter segment has given the GPU nothing to do.
constexpr std::int64_t shortest_launch_ns = 2000;

/// A mark that takes longer has waited for room in the GPU's queue, as the next launch would have.
constexpr std::int64_t longest_mark_ns = 20'000;

constinit std::atomic<std::uint64_t> traces_begun{0};

}  // namespace

TraceBuilder::TraceBuilder(std::int64_t allowed_ns) : allowed_ns_(allowed_ns) {
  trace_->number = traces_begun++;
  record::emit(log::Kind::traced, trace_->number);
  if (const auto thread = record::recording_thread(thread_id())) {
    ring_ = thread->ring;
    ring_position_ = ring_->cursor.head.load();
  }
  trace_->begin_ns = left_ns_ = record::monotonic_ns();
  visited_ = trace_->visit(place_);
}

void TraceBuilder::enter() {
  entered_ns_ = record::monotonic_ns();
  const std::int64_t dispatch_ns = std::min((entered_ns_ - left_ns_) / 2, max_dispatch_ns);
  segment_added_ns_ += dispatch_ns;
  trace_->added_ns += dispatch_ns;
  waste_ns_ += dispatch_ns;
}

void TraceBuilder::leave() {
  left_ns_ = record::monotonic_ns();
  segment_added_ns_ += left_ns_ - entered_ns_;
  trace_->added_ns += left_ns_ - entered_ns_;
  waste_ns_ += std::min(left_ns_ - entered_ns_, longest_event_ns);
}

bool TraceBuilder::is_over_budget_now() const {
  return trace_->added_ns + (record::monotonic_ns() - entered_ns_) > allowed_ns_;
}

bool TraceBuilder::is_wasting() const { return place_.pass == log::Pass::forward && waste_ns_ > max_waste_ns; }

void TraceBuilder::doze() {
  is_dozing_ = true;
  skip_open_phase();
}

void TraceBuilder::wake() {
  static_cast<void>(open_phase());
  if (std::exchange(is_dozing_, false)) is_collecting_ = false;  // It may have missed the end of that.
  note_progress();
}

void TraceBuilder::skip_open_phase() {
  trace_->skipped_phases.set(index_of(open_phases_.empty() ? log::Phase::other : open_phases_.back()));
}

/// From the thread's own events, so that scopes which are named after a phase count too.
log::Phase TraceBuilder::open_phase() {
  for (; ring_ && ring_position_ < ring_->cursor.head.load(std::memory_order_acquire); ++ring_position_) {
    const std::uint64_t word = ring_->cursor.records[ring_position_ & ring_->cursor.mask].word;
    const auto edge = log::phase_edge({.time_ns = 0, .kind = record::kind_of(word), .value = record::value_of(word)});
    if (!edge) continue;
    if (edge->is_begin) {
      open_phases_.push_back(edge->phase);
    } else if (const auto open = std::ranges::find(std::views::reverse(open_phases_), edge->phase);
               open != open_phases_.rend()) {
      open_phases_.erase(std::prev(open.base()));
      if (is_dozing_) skip_open_phase();
    }
  }
  if (is_collecting_) return log::Phase::gc;
  return open_phases_.empty() ? log::Phase::other : open_phases_.back();
}

void TraceBuilder::end_segment(bool may_mark) {
  auto& segments = trace_->segments;
  const std::int64_t begin_ns = segments.empty() ? trace_->begin_ns : segments.back().end_ns;
  const std::int64_t added_ns = std::exchange(segment_added_ns_, 0);
  const bool may_have_launched = segments.empty() || entered_ns_ - begin_ns - added_ns >= shortest_launch_ns;
  Trace::Segment& segment = segments.emplace_back();
  segment.end_ns = entered_ns_;
  segment.added_ns =
      static_cast<std::int32_t>(std::min<std::int64_t>(added_ns, std::numeric_limits<std::int32_t>::max()));
  segment.visited = visited_ & std::numeric_limits<std::int32_t>::max();
  const GpuFramework* gpu = gpu_framework.load();
  if (gpu == nullptr || !may_mark || !may_have_launched) return;
  const std::size_t position = segments.size() - 1;
  if (mark_for(*gpu, MarkOn::compute_if_current, nullptr, trace_->reached)) segments[position].is_marked = 1;
  entered_ns_ = std::max(entered_ns_, record::monotonic_ns() - longest_mark_ns);
}

void TraceBuilder::move_to(Place place) {
  place.phase = open_phase();
  if (place == place_ && !trace_->segments.empty()) return;
  end_segment(true);
  place_ = place;
  visited_ = trace_->visit(place);
}

void TraceBuilder::count_call(Place place) {
  place.phase = open_phase();
  const std::uint32_t position = place == place_ ? visited_ : trace_->visit(place);
  ++trace_->visited[position].calls;
}

std::int64_t TraceBuilder::finish(bool is_whole) {
  wake();
  end_segment(is_whole);
  trace_->is_whole = is_whole;
  leave();
  const std::int64_t added_ns = trace_->added_ns;
  hand_to_watchdog(trace_);
  return added_ns;
}

}  // namespace stepwatch::session
