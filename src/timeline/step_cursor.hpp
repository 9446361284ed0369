// `Timeline::step_at` without the search, for a pass over events that are in order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

class StepCursor {
 public:
  explicit StepCursor(const Timeline& timeline) : steps_(&timeline.steps) {}

  /// It never goes back.
  std::size_t at(std::int64_t time_ns) {
    while (step_ < steps_->size() && (*steps_)[step_].end_ns < time_ns) ++step_;
    return step_;
  }

 private:
  const SpillVector<Step>* steps_;
  std::size_t step_ = 0;
};

}  // namespace stepwatch::analysis
