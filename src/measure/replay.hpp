// Replays a pipeline's steps with other lengths of its passes. docs/reference/parallelism.md has the method.
//
// Each rank keeps the order of its passes. A micro-batch's forward waits for the stage before, and its backward for the
// stage after. What a step takes beyond its replay, such as the update and the network, stays as it is.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "measure/lockstep.hpp"

namespace stepwatch::analysis {

class Replay {
 public:
  /// Nothing unless the job has pipelines, and some step of them can be replayed.
  static std::optional<Replay> of(const Job& job, const Lockstep& lockstep);

  [[nodiscard]] std::size_t stages() const { return stages_; }
  [[nodiscard]] std::size_t micro_batches() const { return micro_batches_; }

  // Each is a share of the replayed steps' time.

  /// In which the busiest rank of the slowest pipeline is at its passes, and in which it has none that it could begin.
  [[nodiscard]] double busy_share() const { return (replayed_s_ - bubble_s_) / steps_s_; }
  [[nodiscard]] double bubble_share() const { return bubble_s_ / steps_s_; }
  /// Saved if all passes of a kind took equally long.
  [[nodiscard]] double saved_by_balance() const;
  /// Saved if they did so on average, on every stage.
  [[nodiscard]] double saved_by_spreading() const;
  /// Saved if these ranks, given as sorted indices, were like the others of their stages. Nothing if there are none.
  [[nodiscard]] std::optional<double> saved_by_catching_up(std::span<const std::size_t> ranks) const;

 private:
  struct RankPasses {
    std::size_t rank = 0;
    std::span<const PipelinePass> passes;
  };
  using Pipeline = std::vector<RankPasses>;
  using Length = std::function<double(std::size_t rank, const PipelinePass& pass)>;
  /// What passes are alike in, for a mean. Without a value, a pass is left out.
  using Grouping = std::function<std::optional<std::uint64_t>(std::size_t rank, const PipelinePass& pass)>;

  static std::optional<double> seconds_of(const Pipeline& pipeline, const Length& length);
  void add_step(std::vector<Pipeline> pipelines, double seconds);
  [[nodiscard]] std::map<std::uint64_t, double> mean_seconds(const Grouping& grouping) const;
  [[nodiscard]] double saved_with(const Length& length) const;

  std::vector<std::vector<Pipeline>> steps_;
  double steps_s_ = 0;
  double replayed_s_ = 0;
  double bubble_s_ = 0;
  std::size_t stages_ = 0;
  std::size_t micro_batches_ = 0;
};

}  // namespace stepwatch::analysis
