// What the tuner chooses, and what it says about it.
#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "loader_simulation.hpp"
#include "support.hpp"
#include "tuner/tuning_report.hpp"

namespace stepwatch::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using tuner::Bottleneck;
using tuner::Setting;
using tuner::TuningResult;

TEST(LoaderSearch, GivesComputingWorkersTheCoresAndNoMore) {
  for (const int cores : {1, 2, 8}) {
    const TuningResult tuning = Simulation{computing(0.02), cores}.tune();
    EXPECT_EQ(tuning.diagnosis.bottleneck, Bottleneck::cpu);
    EXPECT_EQ(tuning.chosen.workers, cores == 1 ? 0 : cores);
    EXPECT_FALSE(tuning.chosen.persistent);
    EXPECT_THAT(tuning.warnings, IsEmpty());
    for (const auto& trial : tuning.history.trials) EXPECT_LE(trial.plan.setting.workers, cores);
  }
}

TEST(LoaderSearch, DividesTheCoresAmongEightRanksEvenIfTheGivenLoaderTakesThemAll) {
  Simulation simulation{computing(0.02), 32};
  simulation.request.host.ranks = 8;
  simulation.request.given = {.workers = 32, .prefetch = 2};
  EXPECT_EQ(simulation.tune().chosen.workers, 4);
}

TEST(LoaderSearch, GoesBeyondTheCoresWhileWorkersSleep) {
  const TuningResult tuning = Simulation{sleeping(0.009), 2}.tune();
  EXPECT_EQ(tuning.diagnosis.bottleneck, Bottleneck::io);
  EXPECT_THAT(tuning.chosen.workers, testing::AllOf(testing::Ge(19), testing::Le(21)));
}

TEST(LoaderSearch, StopsAddingWorkersWhereTheReceiverIsTheLimit) {
  Pipeline pipeline = computing(0.02);
  pipeline.receiving_s = 0.004;
  Simulation simulation{pipeline, 64};
  simulation.request.given = {.workers = 16, .prefetch = 2};
  const TuningResult tuning = simulation.tune();
  EXPECT_EQ(tuning.chosen.workers, 5);
  EXPECT_EQ(tuning.diagnosis.bottleneck, Bottleneck::ipc);
}

TEST(LoaderSearch, DropsWorkersWhoseBatchesCostMoreToSendThanToMake) {
  Pipeline pipeline = computing(0.002);
  pipeline.sending_s = pipeline.receiving_s = 0.01;
  const TuningResult tuning = Simulation{pipeline}.tune();
  EXPECT_EQ(tuning.diagnosis.bottleneck, Bottleneck::ipc);
  EXPECT_EQ(tuning.chosen, Setting{});
}

TEST(LoaderSearch, CountsCollatingIntoSharedMemoryAsSending) {
  Pipeline pipeline = computing(0.02);
  pipeline.sending_s = 0.003;
  EXPECT_EQ(Simulation{pipeline}.tune().diagnosis.bottleneck, Bottleneck::cpu);
  pipeline.packing_s = 0.012;
  EXPECT_EQ(Simulation{pipeline}.tune().diagnosis.bottleneck, Bottleneck::ipc);
}

TEST(LoaderSearch, KeepsWorkersThatAreSlowToStart) {
  for (const std::int64_t epoch_batches : {16, 600}) {
    for (const int given_workers : {0, 4}) {
      Pipeline pipeline = computing(0.01);
      pipeline.startup_s = epoch_batches == 16 ? 1 : 6;
      pipeline.epoch_batches = epoch_batches;
      Simulation simulation{pipeline, 4};
      simulation.request.given = {.workers = given_workers, .prefetch = given_workers / 2};
      const TuningResult tuning = simulation.tune();
      EXPECT_EQ(tuning.diagnosis.bottleneck, Bottleneck::startup) << tuner::tuning_text(tuning);
      EXPECT_EQ(tuning.chosen.workers, 4);
      EXPECT_TRUE(tuning.chosen.persistent);
    }
  }
}

TEST(LoaderSearch, BlamesAShortStartUpIfNothingElseHoldsTheStepsUp) {
  Pipeline pipeline = computing(0.01);
  pipeline.startup_s = 2;
  pipeline.epoch_batches = 500;
  Simulation simulation{pipeline};
  simulation.request.step_s = 0.02;
  simulation.request.given = {.workers = 2, .prefetch = 2};
  EXPECT_EQ(simulation.tune().diagnosis.bottleneck, Bottleneck::startup);
}

TEST(LoaderSearch, RecommendsJustEnoughWorkersToHideTheLoader) {
  for (const auto& [step_s, workers] : {std::pair{0.2, 1}, {0.05, 2}, {0.021, 5}, {0.0091, 11}}) {
    Simulation simulation{sleeping(0.099), 2};
    simulation.request.step_s = step_s;
    const TuningResult tuning = simulation.tune();
    EXPECT_EQ(tuning.chosen.workers, workers);
    EXPECT_EQ(tuning.diagnosis.bottleneck, Bottleneck::io);
  }
}

TEST(LoaderSearch, FindsNoBottleneckInALoaderThatKeepsUp) {
  Simulation simulation{computing(0.01)};
  simulation.request.step_s = 0.05;
  simulation.request.given = {.workers = 8, .prefetch = 2};
  const TuningResult tuning = simulation.tune();
  EXPECT_EQ(tuning.diagnosis.bottleneck, Bottleneck::none);
  EXPECT_EQ(tuning.chosen, (Setting{.workers = 1, .prefetch = 1}));
  for (const auto& trial : tuning.history.trials) EXPECT_LE(trial.plan.setting.workers, 1);
}

TEST(LoaderSearch, DeepensTheQueueToRideOutStalls) {
  Pipeline pipeline = computing(0.001);
  pipeline.stall_s = 0.05;
  Simulation simulation{pipeline};
  simulation.request.step_s = 0.01;
  simulation.request.sharding = tuner::Sharding::duplicated;  // More workers are no way out.
  EXPECT_EQ(simulation.tune().chosen, (Setting{.workers = 1, .prefetch = 8}));
}

TEST(LoaderSearch, NeverMeasuresWhatAnEarlierTrialLeftInACache) {
  for (const auto sharding : {tuner::Sharding::map_style, tuner::Sharding::sharded}) {
    Pipeline pipeline = sleeping(0.019);
    pipeline.is_cached = true;
    Simulation simulation{pipeline, 1};
    simulation.request.sharding = sharding;
    const TuningResult tuning = simulation.tune();
    EXPECT_GE(tuning.chosen.workers, 19);
    for (const auto& trial : tuning.history.trials) {
      if (trial.is_stale) continue;
      EXPECT_LE(tuning.history.rate_of(trial), 50.5 * std::max(trial.plan.setting.workers, 1));
    }
  }
}

TEST(LoaderSearch, StartsOverOnceTheWholeDatasetIsCached) {
  Pipeline pipeline = sleeping(0.019);
  pipeline.is_cached = true;
  pipeline.epoch_batches = 400;
  const TuningResult tuning = Simulation{pipeline, 2}.tune();
  EXPECT_EQ(tuning.chosen.workers, 2) << tuner::tuning_text(tuning);
  EXPECT_EQ(tuning.diagnosis.bottleneck, Bottleneck::cpu);
  EXPECT_THAT(tuning.notes, Contains(HasSubstr("read before")));
}

TEST(LoaderSearch, StaysNearTheBestDespiteNoise) {
  Pipeline pipeline = computing(0.02);
  pipeline.noise = 0.04;
  for (unsigned seed = 0; seed < 50; ++seed) {
    const TuningResult tuning = Simulation{pipeline, 16, seed}.tune();
    EXPECT_GE(tuning.chosen.workers, 14) << seed;
    EXPECT_LE(tuning.history.trials.size(), 14U) << seed;
  }
}

TEST(LoaderSearch, GivesAnUnshardedStreamOneWorkerAtMost) {
  Simulation simulation{sleeping(0.02)};
  simulation.request.sharding = tuner::Sharding::duplicated;
  simulation.request.given = {.workers = 4, .prefetch = 2};
  const TuningResult tuning = simulation.tune();
  EXPECT_LE(tuning.chosen.workers, 1);
  EXPECT_THAT(tuning.warnings, Contains(HasSubstr("duplicate every sample, as your 4 do now")));
}

TEST(LoaderSearch, NeverTriesWhatWouldExhaustMemory) {
  for (const bool is_shared : {true, false}) {
    Pipeline pipeline = computing(0.02);
    pipeline.footprint = {.batch_bytes = 1e7, .shared_bytes = 1e7, .worker_bytes = 1e9};
    Simulation simulation{pipeline, 32};
    simulation.request.given = {.workers = 16, .prefetch = 2};
    simulation.request.host.ranks = 2;
    (is_shared ? simulation.request.host.free_shared_bytes : simulation.request.host.free_bytes) =
        is_shared ? 1.8e8 : 13e9;
    const TuningResult tuning = simulation.tune();
    EXPECT_EQ(tuning.chosen.workers, 5);
    for (const auto& trial : tuning.history.trials) EXPECT_LE(trial.plan.setting.workers, 5);
    EXPECT_THAT(tuning.warnings, Contains(HasSubstr(is_shared ? "Shared memory would run" : "RAM would run")));
  }
}

TEST(LoaderSearch, PinsMemoryOnlyWhereTheCopyToTheGpuGains) {
  const auto is_pinned = [](tuner::GpuState gpu, double copy_s) {
    Pipeline pipeline = computing(0.02);
    pipeline.pageable_copy_s = copy_s;
    Simulation simulation{pipeline};
    simulation.request.gpu = gpu;
    simulation.request.step_s = 0.03;
    simulation.request.given.pinned = true;
    return simulation.tune().chosen.pinned;
  };
  EXPECT_TRUE(is_pinned(tuner::GpuState::usable, 0.005));
  EXPECT_FALSE(is_pinned(tuner::GpuState::usable, 0.0001));
  EXPECT_FALSE(is_pinned(tuner::GpuState::absent, 0.005));
  EXPECT_TRUE(is_pinned(tuner::GpuState::taken, 0));
}

TEST(LoaderSearch, KeepsToItsBudgetAndSaysThatItWasShort) {
  Simulation simulation{sleeping(0.05)};
  simulation.request.budget_s = 1.5;
  const TuningResult tuning = simulation.tune();
  EXPECT_LE(tuning.took_s, 1.5);
  EXPECT_THAT(tuning.warnings, Contains(HasSubstr("Time ran out")));
  simulation.request.budget_s = 0.05;
  EXPECT_THAT(error_of([&] { simulation.tune(); }), HasSubstr("raise max_time_seconds"));
}

TEST(LoaderSearch, ReportsItsChoiceAsTextAndJson) {
  const TuningResult tuning = Simulation{computing(0.02), 4}.tune();
  EXPECT_THAT(tuner::tuning_text(tuning),
              HasSubstr("Set num_workers=4, prefetch_factor=1, persistent_workers=False. Expect about 4.0x."));
  const auto json = nlohmann::json::parse(tuner::tuning_json(tuning));
  EXPECT_EQ(json["kwargs"]["num_workers"], 4);
  EXPECT_TRUE(json["given"]["prefetch_factor"].is_null());
  EXPECT_TRUE(json["trials"][0]["samples_per_s"].is_null());
  EXPECT_NEAR(json["trials"][0]["batches_per_s"].get<double>(), 50, 1e-6);
}

/// Judges a dataset whose worker gives `stream(worker, workers, seed)`.
template <typename Stream>
tuner::Sharding sharding_of(bool ends, Stream stream) {
  return tuner::detect_sharding([&](int workers, bool same_seed, std::size_t /*min_samples*/) {
    tuner::StreamReading reading{.digests = {}, .reached_end = ends};
    const auto count = static_cast<std::uint64_t>(workers);
    for (std::uint64_t i = 0; i < count; ++i) reading.digests.push_back(stream(i, count, same_seed ? 0 : i));
    return reading;
  });
}

TEST(LoaderSharding, IsJudgedByComparingEndlessStreamsAndCountingShortOnes) {
  using enum tuner::Sharding;
  using Digests = std::vector<std::uint64_t>;
  EXPECT_EQ(sharding_of(false, [](auto worker, auto, auto) { return Digests{worker, worker + 2}; }), sharded);
  EXPECT_EQ(sharding_of(false, [](auto, auto, auto) { return Digests{7, 7, 7}; }), sharded);
  EXPECT_EQ(sharding_of(false, [](auto, auto, auto seed) { return Digests{seed, 9}; }), reshuffled);
  EXPECT_EQ(sharding_of(false, [](auto worker, auto, auto) { return worker == 0 ? Digests{1, 2, 3} : Digests{1, 2}; }),
            duplicated);
  EXPECT_EQ(sharding_of(true, [](auto, auto workers, auto) { return Digests(8 / workers); }), sharded);
  EXPECT_EQ(sharding_of(true, [](auto worker, auto, auto) { return Digests(8 - worker); }), duplicated);
  EXPECT_EQ(sharding_of(true, [](auto, auto, auto) { return Digests{}; }), sharded);
}

}  // namespace
}  // namespace stepwatch::test
