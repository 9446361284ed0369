// Gives each training batch to the step that used it, which isn't always the step that fetched it:
// accelerate, Lightning and hand-written prefetchers keep a batch ahead.
#pragma once

#include <cstdint>
#include <map>

#include "timeline/evaluation.hpp"

namespace stepwatch::analysis {

class BatchLedger {
 public:
  struct Used {
    Counts now;
    Counts in_previous_step;  ///< Batches that only seemed to be fetched ahead.
  };

  /// Takes a loader's work, in order.
  void add(const Work& work);

  /// `uses` is the number of batches of each loader that the step had occasion to use.
  Used end_step(std::size_t uses);

 private:
  struct Queue {
    SpillVector<Counts> batches;
    std::size_t taken = 0;  ///< Of those. A job may fetch all of them before its first step.
    std::size_t held = 0;   ///< At the front, left over from earlier steps.
    bool pass_began = false;
    bool is_exhausted = false;
    bool has_served = false;    ///< A later step has drawn on the held batches, so they were fetched ahead.
    bool uses_surplus = false;  ///< Its steps have been seen to use more batches than they seem to.

    [[nodiscard]] std::size_t size() const { return batches.size() - taken; }
    void take(std::size_t count, Counts& into);
  };

  std::map<std::uint64_t, Queue> loaders_;
};

}  // namespace stepwatch::analysis
