// Finds where a process goes on to train another model, as in a sweep or with k folds.
#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

class SegmentFinder {
 public:
  /// Takes the events of one thread after another.
  void add(const log::Event& event) {
    if (event.kind == log::Kind::optimizer_made && (event.value & log::optimizer_has_trained_model) == 0) {
      unused_.emplace(event.value, event.time_ns);
    }
    if (event.kind == log::Kind::update_begin && !unused_.empty()) add_update(event);
  }

  /// The timeline's `segment_starts`. Its steps must be known.
  [[nodiscard]] std::vector<std::size_t> starts_in(const Timeline& timeline) const;

 private:
  void add_update(const log::Event& update);

  /// The values and times of the optimizers that were made for a new model. A copy of one may never update.
  std::set<std::pair<std::uint64_t, std::int64_t>> unused_;
  SpillVector<std::int64_t> first_updates_ns_;
};

}  // namespace stepwatch::analysis
