// What the search asks of a loader, and what it gets back.
#pragma once

#include <compare>
#include <cstdint>

namespace stepwatch::tuner {

/// DataLoader arguments, ordered by the resources that they take. Without workers, `prefetch` is zero.
struct Setting {
  int workers = 0;
  int prefetch = 0;
  bool persistent = false;
  bool pinned = false;

  auto operator<=>(const Setting&) const = default;

  [[nodiscard]] int queued_batches() const { return workers * prefetch; }
  [[nodiscard]] Setting with_persistence(bool kept) const {
    return {.workers = workers, .prefetch = prefetch, .persistent = kept && workers > 0, .pinned = pinned};
  }
  /// As the trials that are compared run it.
  [[nodiscard]] Setting unpinned() const {
    return {.workers = workers, .prefetch = prefetch, .persistent = persistent};
  }
};

struct TrialPlan {
  Setting setting;
  double step_s = 0;              ///< How long the consumer keeps each batch.
  double window_s = 0;            ///< How long to measure for.
  double limit_s = 0;             ///< When to stop, measured or not.
  std::int64_t first_batch = 0;   ///< Where to start in the sampler's order: earlier trials read up to here.
  std::int64_t warm_batches = 0;  ///< The same for a stream, which has to be read from its start.
  bool to_device = false;         ///< Whether the consumer copies each batch to the GPU.
};

struct MemoryFootprint {
  double batch_bytes = 0;
  double shared_bytes = 0;  ///< The part of a batch that travels through shared memory.
  double worker_bytes = 0;  ///< What a worker shares with no other process.
};

/// Times are means over the measured batches.
struct Measurement {
  std::int64_t batches = 0;        ///< Zero if time ran out first.
  std::int64_t fetched = 0;        ///< Measured or not.
  std::int64_t epoch_batches = 0;  ///< The length of an epoch, if the trial saw one end.
  bool whole_epochs = false;       ///< Whether it timed whole epochs, restarts included, or a part of one.
  double wait_s = 0;
  double consumer_cpu_s = 0;
  double worker_cpu_s = 0;
  double queued_s = 0;   ///< Whoever makes the batches was runnable, but had no core.
  double startup_s = 0;  ///< What the first batches took beyond later ones. Not a mean.
  double packing_s = 0;  ///< Without workers: the collate function's CPU time that only copies samples.
  MemoryFootprint footprint;
};

struct Trial {
  TrialPlan plan;
  Measurement measured;
  double took_s = 0;
  bool is_stale = false;  ///< Caches were in another state, so it isn't compared with the rest.
};

}  // namespace stepwatch::tuner
