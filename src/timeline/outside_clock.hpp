// A clock that runs only while the training thread is in a step but in no phase, and the GPU isn't behind it.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "timeline/step_groups.hpp"
#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

class OutsideClock {
 public:
  struct Time {
    std::int64_t ns = 0;
    std::uint64_t compute_edges = 0;  ///< How often a pass or an update has begun or ended.
  };

  /// One that never runs.
  OutsideClock() = default;
  /// The timeline has its steps. The intervals are the phases that the thread's own events don't show.
  OutsideClock(const Timeline& timeline, std::initializer_list<std::span<const Interval>> unseen);

  /// Takes the thread's events in order, each with its time on the common timeline.
  void add(const log::Event& event, std::int64_t placed_ns);
  [[nodiscard]] Time now() const { return now_; }
  /// Adds the time since `begin` to the latest step's group, unless the model has been at work meanwhile.
  void add_since(Time begin, std::vector<double>& ns_by_group) const;

 private:
  std::span<const Step> steps_;
  SpillVector<Interval> elsewhere_;
  std::array<std::int64_t, log::phase_count> open_{};
  std::int64_t all_open_ = 0;
  std::int64_t placed_ns_ = 0;
  std::size_t step_ = 0;
  Time now_;
};

}  // namespace stepwatch::analysis
