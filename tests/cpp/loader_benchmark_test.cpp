// The figures and the verdict of the stage-by-stage benchmark.
#include <gmock/gmock.h>

#include "tuner/laps.hpp"
#include "tuner/stages.hpp"

namespace stepwatch::test {
namespace {

TEST(LoaderLaps, CountWarmUpAgainstTheTimeLimit) {
  tuner::Laps laps{100, 10, 2.5};
  for (int now_s = 0; laps.begin(now_s); ++now_s) laps.end(now_s + 1);
  EXPECT_THAT(laps.seconds(), testing::ElementsAre(1, 1, 1));
}

TEST(LoaderLaps, AreLoggedWithNearestPercentiles) {
  EXPECT_EQ(tuner::log_line("Dataset Alone", tuner::figures_of(std::vector{0.012, 0.0071, 0.00734, 0.0094})),
            "Dataset Alone: avg=111.6 it/s, p1=0.0071s, p5=0.0071s, p95=0.012s, p99=0.012s.");
}

TEST(LoaderLaps, AreStuckOnlyWhenFarSlowerThanAnyBefore) {
  EXPECT_TRUE(tuner::is_stuck(6, 0.1, 60));
  EXPECT_FALSE(tuner::is_stuck(6, 2, 60));
  EXPECT_FALSE(tuner::is_stuck(1, 0.001, 60));
}

TEST(LoaderStages, NameTheStageThatAddsMostToABatch) {
  const auto limit = [](double dataset_s, double mapper_s, double silent_s, double loader_s, double rank_s) {
    const auto stage = [](double mean_s) { return tuner::Stage{.label = "stage", .figures = {.mean_s = mean_s}}; };
    return tuner::report_stages({.dataset = stage(dataset_s),
                                 .mapper = stage(mapper_s),
                                 .loaders = {stage(loader_s)},
                                 .configured = stage(loader_s),
                                 .without_transfer = stage(silent_s),
                                 .ranks = {stage(loader_s), stage(rank_s)},
                                 .workers = 4,
                                 .batch_size = 8})
        .limiting_stage;
  };
  EXPECT_EQ(limit(4, 5, 10, 11, 12), "dataset");
  EXPECT_EQ(limit(1, 5, 10, 11, 12), "mapper");
  EXPECT_EQ(limit(1, 5, 10, 30, 32), "ipc");
  EXPECT_EQ(limit(1, 5, 10, 11, 40), "distributed");
}

}  // namespace
}  // namespace stepwatch::test
