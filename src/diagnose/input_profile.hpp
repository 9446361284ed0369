// Why a job waits for its batches: what the input causes have in common.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "measure/summary.hpp"

namespace stepwatch::analysis {

struct InputProfile {
  enum class Reason : std::uint8_t { unknown, computing, sleeping, handing_over };

  // Shares of the run.
  double startup_share = 0;     ///< Waiting for workers to start and stop.
  double waiting_share = 0;     ///< All other waiting for training data.
  double long_share = 0;        ///< Of that, in waits that are far longer than the quick ones.
  double hidden_share = 0;      ///< Waiting that cost nothing, because the GPU had work.
  double evaluation_share = 0;  ///< The training loader's workers stand still during it.

  Reason reason = Reason::unknown;  ///< For `waiting_share`.
  double explained_share = 0;       ///< Of that waiting, for which the next two hold.
  double hand_over_share = 0;       ///< Of that waiting, passing finished batches from a worker to the loop.
  double busy_share = 0;            ///< Of the rest of it, how much the batch's producer was running or runnable.

  double step_s = 0;
  double batches_per_step = 0;
  double long_wait_s = 0;  ///< Weighted by length, so that a busy machine's many short delays hardly count.
  bool restarts_for_each_batch = false;  ///< Most batches come from an iterator of their own.
  std::optional<LoaderSettings> loader;
  std::string keras_input;  ///< What Keras was given instead of a loader. Any loader is then of its own making.
  std::uint64_t cores_per_rank = 1;

  [[nodiscard]] bool waits_because(Reason candidate) const;
  /// The mean wait for one batch, or for a step if none were fetched.
  [[nodiscard]] double batch_wait_s() const;
  /// What making one takes. `batch_wait_s` is the same if there are no workers.
  [[nodiscard]] double batch_work_s() const;
  /// Whether the wait is so short that taking a batch over from a worker would be most of it, or is.
  [[nodiscard]] bool has_quick_batches() const;
  [[nodiscard]] double batches_a_long_wait() const;
  /// Whether most of the waiting is in stalls that are too far apart for workers to have them side by side.
  [[nodiscard]] bool has_rare_stalls() const;
  /// Enough workers to make batches as fast as the rest of the step uses them.
  [[nodiscard]] std::uint64_t workers_needed() const;
  [[nodiscard]] double speedup_with(std::uint64_t workers) const;
  /// Advice for a job without a loader of its own. `how` is for one that has no better means.
  [[nodiscard]] std::string prefetching_text(std::string_view how) const;
  /// The sentence that every kind of waiting starts its evidence with.
  [[nodiscard]] std::string waiting_text() const;
  /// The same, and that the batches' producer is in that `state` for that `share` of the time.
  [[nodiscard]] std::string waiting_text(std::string_view state, double share) const;
};

/// Over the ranks at these indices.
InputProfile profile_input(const Job& job, const Summary& summary, std::span<const std::size_t> ranks);

}  // namespace stepwatch::analysis
