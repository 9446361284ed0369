#include "tuner/stages.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/terminal.hpp"
#include "base/wording.hpp"
#include "tuner/bottleneck.hpp"

namespace stepwatch::tuner {
namespace {

struct StageCost {
  std::string_view name;
  double seconds = 0;
  std::string_view headline;
  std::string_view advice;
};

/// Splits the time between two batches of the slowest rank. Each stage gets what it adds to those before it.
std::array<StageCost, 4> stage_costs(const Stages& stages) {
  const double loader_s = stages.configured.mean_s;
  const double making_s = stages.workers > 0 ? std::min(stages.without_transfer.mean_s, loader_s) : loader_s;
  const double reading_share = std::min(stages.dataset.mean_s / stages.mapper.mean_s, 1.0);
  double slowest_s = loader_s;
  if (stages.ranks.size() > 1) {
    for (const Stage& rank : stages.ranks) slowest_s = std::max(slowest_s, rank.mean_s);
  }
  return {{
      {.name = "dataset",
       .seconds = making_s * reading_share,
       .headline = "Reading the raw samples limits the loader.",
       .advice = "Add workers, or read from faster storage."},
      {.name = "mapper",
       .seconds = making_s * (1 - reading_share),
       .headline = "The mapper limits the loader.",
       .advice = "Add workers, or do less work for each sample."},
      {.name = "ipc", .seconds = loader_s - making_s, .headline = ipc_headline, .advice = ipc_remedy},
      {.name = "distributed",
       .seconds = slowest_s - loader_s,
       .headline = "The slowest rank limits the loader when all load at once.",
       .advice = "Check the cores and the storage that this rank has, or shares."},
  }};
}

std::string stages_table(const Stages& stages) {
  std::vector<std::pair<Stage, int>> rows{{stages.dataset, 1}, {stages.mapper, 1}};
  for (const Stage& loader : stages.loaders) rows.emplace_back(loader, stages.batch_size);
  rows.emplace_back(stages.without_transfer, stages.batch_size);
  for (const Stage& rank : stages.ranks) rows.emplace_back(rank, stages.batch_size);
  std::size_t width = 0;
  for (const auto& [stage, samples] : rows) width = std::max(width, stage.label.size());

  constexpr std::string_view layout = "  {:<{}}  {:>10}  {:>10}  {:>10}  {:>10}\n";
  std::string out = fmt::format(layout, "stage", width, "samples/s", "mean ms", "p5 ms", "p95 ms");
  for (const auto& [stage, samples] : rows) {
    out += fmt::format(layout, stage.label, width, number_text(samples / stage.mean_s), number_text(stage.mean_s * 1e3),
                       number_text(stage.p5_s * 1e3), number_text(stage.p95_s * 1e3));
  }
  return out;
}

}  // namespace

StageReport report_stages(const Stages& stages) {
  const std::array<StageCost, 4> costs = stage_costs(stages);
  const StageCost& largest = *std::ranges::max_element(costs, {}, &StageCost::seconds);
  double total_s = 0;
  for (const StageCost& cost : costs) total_s += cost.seconds;
  std::string shares;
  for (const StageCost& cost : costs) {
    if (cost.seconds <= 0) continue;
    shares += fmt::format("{}{} {}", shares.empty() ? "" : ", ", cost.name, percent_text(cost.seconds / total_s));
  }
  return {.limiting_stage = std::string{largest.name},
          .text = fmt::format("stepwatch: batches of {}, {}\n\n", count_text(stages.batch_size, "sample"),
                              count_text(stages.workers, "worker")) +
                  labelled("Verdict", fmt::format("{} ({})", largest.headline, largest.name)) +
                  labelled("Why", fmt::format("A batch comes every {}: {}.", duration_text(total_s), shares)) +
                  labelled("Next", largest.advice) + "\n" + stages_table(stages)};
}

}  // namespace stepwatch::tuner
