// The figures of a thread's latest steps, while it runs. They come from the same analysis as a report's.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "base/metrics.hpp"
#include "record/record.hpp"
#include "timeline/device_time.hpp"
#include "timeline/step_finder.hpp"

namespace stepwatch::analysis {

/// Takes a thread's events as they come, and forgets those of the steps that it has reported.
class StepFollower {
 public:
  /// Events that no step ends are kept for the step that will. This many (24 MB) means that none is coming.
  static constexpr std::size_t max_unreported_events = std::size_t{1} << 20U;

  StepFollower() = default;
  /// For events that start in the middle of a recording: no step begins before `start_ns`.
  explicit StepFollower(std::int64_t start_ns) : reported_until_ns_(start_ns) {}

  void add(log::Event event);
  /// Some events are missing here, so the step under way can't be measured.
  void skip_step();
  /// Of the steps that have ended since the last call. docs/reference/callbacks.md lists the tags.
  Metrics take();

 private:
  void forget_until(std::int64_t time_ns);

  StepFinder finder_;
  std::vector<log::Event> phase_edges_;
  std::vector<Interval> gc_pauses_;
  std::size_t unreported_events_ = 0;
  std::int64_t now_ns_ = 0;
  std::int64_t reported_until_ns_ = 0;
  bool skips_step_ = false;
};

/// Holds a thread's events back until the GPU has reached them, and passes them on at their common times.
class DeviceFollower {
 public:
  void add(const record::Excerpt& excerpt, StepFollower& follower);

 private:
  void pass_pauses(std::int64_t before_ns, StepFollower& follower);

  std::unique_ptr<ReachedMarks> reached_ = std::make_unique<ReachedMarks>();
  DevicePlacer placer_{*reached_};
  std::deque<log::Event> held_;
  std::deque<Interval> gc_pauses_;
};

/// One reader of the calling thread's steps. Any number of them see every step.
class RecentSteps {
 public:
  /// Of the steps since the last call, or else since the recording began.
  Metrics take();
  /// Starts anew from here, as for another training run in the same recording.
  void start_now();

 private:
  record::Bookmark bookmark_;
  DeviceFollower device_;
  StepFollower follower_;
};

}  // namespace stepwatch::analysis
