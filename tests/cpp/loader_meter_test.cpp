// Which batches of one trial count.
#include <gmock/gmock.h>

#include "loader_simulation.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using testing::HasSubstr;
using tuner::Measurement;
using tuner::Setting;
using tuner::TrialPlan;

TrialPlan plan_of(Setting setting, double step_s = 0) {
  return {.setting = setting, .step_s = step_s, .window_s = 0.5, .limit_s = 60};
}

TEST(LoaderMeter, IgnoresTheBatchesThatWereReadyBeforeTheFirstWasTaken) {
  Pipeline pipeline = sleeping(0.099);
  pipeline.first_workers_delay_s = 3;
  const TrialPlan plan = plan_of({.workers = 4, .prefetch = 8});
  const Measurement measured = Simulation{pipeline}.run(plan);
  EXPECT_NEAR(measured.wait_s, 0.025, 1e-6);
  EXPECT_NEAR(measured.startup_s, 3.01, 1e-6);
}

TEST(LoaderMeter, DoesNotLetAFullQueueHideALoaderThatIsSlowerThanTheStep) {
  Pipeline pipeline = sleeping(0.099);
  pipeline.first_workers_delay_s = 3;
  EXPECT_NEAR(Simulation{pipeline}.run(plan_of({.workers = 4, .prefetch = 8}, 0.02)).wait_s, 0.005, 1e-6);
}

TEST(LoaderMeter, TimesWholeEpochsOfAShortDatasetWithTheirRestarts) {
  Pipeline pipeline = computing(0.01);
  pipeline.epoch_batches = 4;
  pipeline.startup_s = 0.18;
  const Measurement restarted = Simulation{pipeline}.run(plan_of({.workers = 2, .prefetch = 2}));
  EXPECT_TRUE(restarted.whole_epochs);
  EXPECT_NEAR(restarted.wait_s, 0.05, 1e-6);
  const Measurement kept = Simulation{pipeline}.run(plan_of({.workers = 2, .prefetch = 2, .persistent = true}));
  EXPECT_NEAR(kept.wait_s, 0.005, 1e-6);
  EXPECT_NEAR(kept.startup_s, 0.18, 1e-6);
}

TEST(LoaderMeter, RefusesAnEmptyEpoch) {
  Pipeline pipeline;
  pipeline.epoch_batches = 0;
  EXPECT_THAT(error_of([&] { Simulation{pipeline}.run(plan_of({})); }), HasSubstr("empty"));
}

}  // namespace
}  // namespace stepwatch::test
