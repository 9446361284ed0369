// The verdict of the stage-by-stage benchmark.
#include <gmock/gmock.h>

#include "tuner/stages.hpp"

namespace stepwatch::test {
namespace {

TEST(LoaderStages, NameTheStageThatAddsMostToABatch) {
  const auto limit = [](double dataset_s, double mapper_s, double silent_s, double loader_s, double rank_s) {
    const auto stage = [](double mean_s) { return tuner::Stage{.label = "stage", .mean_s = mean_s}; };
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
