// What the first pass over a log finds on one thread, for the second to fill in.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "timeline/device_time.hpp"
#include "timeline/segment_finder.hpp"
#include "timeline/span_keeper.hpp"
#include "timeline/step_finder.hpp"

namespace stepwatch::analysis {

struct Track {
  std::uint64_t id = 0;
  const log::Stream* stream = nullptr;
  FoundSteps found;
  std::vector<log::Event> left_open;  ///< As placed, and in order.
  bool has_phases = false;
  bool has_spans = false;
  bool has_timers = false;
  bool trains = false;  ///< Its steps are the timeline's.
  std::size_t steps_past_stalled_gpu = 0;

  [[nodiscard]] bool ignores(const log::Event& placed) const {
    if (placed.kind != log::Kind::phase_begin || left_open.empty()) return false;
    return std::ranges::count(std::ranges::equal_range(left_open, placed.time_ns, {}, &log::Event::time_ns), placed) >
           0;
  }
};

/// What concerns the whole process. Most is from stream 0, which comes first.
struct ProcessEvents {
  SpillVector<Interval> gc_pauses;
  ReachedMarks reached;
  SpillVector<log::Event> site_samples;
  SegmentFinder segments;
};

/// The second pass. The timeline has the steps of all the tracks that train, and `main` is the one that had most.
void fill_steps(std::span<Track> tracks, const Track& main, ProcessEvents& process, SpanKeeper& keeper,
                Timeline& timeline);

}  // namespace stepwatch::analysis
