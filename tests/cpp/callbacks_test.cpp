#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "compat/callbacks/dllogger.hpp"
#include "compat/callbacks/epoch_utilization.hpp"
#include "compat/callbacks/latency.hpp"
#include "compat/callbacks/recent.hpp"
#include "compat/callbacks/speed.hpp"
#include "compat/callbacks/throughput.hpp"
#include "recording_fixture.hpp"
#include "script.hpp"

namespace stepwatch::test {
namespace {

using namespace std::chrono_literals;
using namespace callbacks;
using log::Kind;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

std::map<std::string, double> by_tag(const Metrics& metrics) {
  std::map<std::string, double> values;
  for (const auto& [tag, value] : metrics) values[tag] = value;
  return values;
}

TEST(LatencyMeter, MeasuresFromStartToStartAfterWarmup) {
  LatencyMeter meter{32, 2};
  for (const Time start : {0ms, 900ms}) {
    EXPECT_FALSE(meter.is_warm());
    meter.begin_batch(start);
  }
  EXPECT_TRUE(meter.is_warm());
  for (const Time start : {2000ms, 2010ms, 2030ms, 2060ms}) meter.begin_batch(start);
  EXPECT_THAT(meter.metrics(),
              ElementsAre(FieldsAre("throughput", 1600), FieldsAre("latency_mean", 20), FieldsAre("latency_90", 28),
                          FieldsAre("latency_95", 29), FieldsAre("latency_99", 29.8)));
}

TEST(LatencyMeter, HasNoFiguresUnderTwoBatches) {
  LatencyMeter meter{32, 0};
  EXPECT_TRUE(meter.is_warm());
  EXPECT_THAT(meter.metrics(), IsEmpty());
  meter.begin_batch(0ms);
  meter.end_batch(5ms);
  EXPECT_THAT(meter.metrics(), IsEmpty());
}

TEST(LatencyMeter, UsesABatchsOwnTimeOnlyUntilThereIsAnUninterruptedLatency) {
  LatencyMeter meter{1, 0};
  meter.begin_batch(0ms);
  meter.end_batch(8ms);
  meter.interrupt();
  meter.begin_batch(1000ms);
  EXPECT_EQ(by_tag(meter.metrics()).at("latency_mean"), 8);
  meter.end_batch(1008ms);
  meter.begin_batch(1010ms);
  meter.interrupt();
  meter.begin_batch(5000ms);
  EXPECT_EQ(by_tag(meter.metrics()).at("latency_mean"), 10);
}

TEST(Dllogger, LinesAreThoseThatPythonWouldPrint) {
  const WallTime now{1'767'323'045'209'435us};
  const Metrics metrics{{.tag = "a", .value = 1.23}, {.tag = "b", .value = 2}};
  EXPECT_EQ(dllogger_file_line(metrics, now, now - 94us),
            R"(DLLL {"timestamp": "1767323045.209435", "datetime": "2026-01-02 03:04:05.209435+00:00", )"
            R"("elapsedtime": "9.4e-05", "type": "LOG", "step": [], "data": {"a": 1.23, "b": 2.0}})");
  EXPECT_THAT(dllogger_stdout_line(metrics, now),
              testing::MatchesRegex(R"(DLL 2026-01-0. ..:..:05\.209435 - \(\) a : 1\.23  b : 2\.0 )"));
}

TEST(SpeedMeter, KeepsASpikeBetweenLoggingStepsUntilTheNext) {
  SpeedMeter meter{{}};
  meter.begin_epoch(0ms);
  EXPECT_THAT(meter.begin_batch(1ms, false), IsEmpty());
  EXPECT_THAT(meter.end_batch(501ms), IsEmpty());
  EXPECT_EQ(meter.verbose_line(), "time/intra_step (ms): 500.0");
  EXPECT_THAT(meter.begin_batch(503ms, true), ElementsAre(FieldsAre("time/inter_step (ms)", 2)));
  EXPECT_THAT(meter.end_batch(513ms),
              ElementsAre(FieldsAre("time/intra_step (ms)", 10), FieldsAre("time/intra_step_max (ms)", 500)));
  meter.begin_batch(520ms, true);
  EXPECT_EQ(by_tag(meter.end_batch(527ms)).at("time/intra_step_max (ms)"), 7);
  EXPECT_THAT(meter.end_epoch(1500ms), ElementsAre(FieldsAre("time/epoch (s)", 1.5)));
}

TEST(SpeedMeter, LogsOnlyWhatIsWanted) {
  SpeedMeter meter{{.intra_step = false, .inter_step = false, .epoch = false}};
  meter.begin_epoch(0ms);
  for (const Time start : {1ms, 5ms}) {
    EXPECT_THAT(meter.begin_batch(start, true), IsEmpty());
    EXPECT_THAT(meter.end_batch(start + 1ms), IsEmpty());
  }
  EXPECT_EQ(meter.verbose_line(), "");
  EXPECT_THAT(meter.end_epoch(9ms), IsEmpty());
}

TEST(ThroughputMeter, RatesEachEpochByItself) {
  ThroughputMeter meter{16};
  meter.begin_epoch(0s);
  for (const Time end : {1s, 2s, 4s}) meter.end_step(end);
  EXPECT_THAT(meter.end_epoch(), ElementsAre(FieldsAre("throughput/samples_per_sec", 12)));
  meter.begin_epoch(60s);
  EXPECT_THAT(meter.end_epoch(), IsEmpty());
  meter.begin_epoch(70s);
  meter.end_step(72s);
  EXPECT_THAT(meter.end_epoch(), ElementsAre(FieldsAre("throughput/samples_per_sec", 8)));
}

TEST(EpochUtilization, LeavesOutWhatLooksBackBeforeTheEpochAndWhatFollowsItsLastStep) {
  EpochUtilization epoch;
  const auto add = [&epoch](double first, std::optional<double> second) {
    epoch.add({{.gpu = "3", .percent = first}, {.gpu = "1", .percent = second}});
  };
  add(0, 0);
  EXPECT_THAT(epoch.metrics(), IsEmpty());
  add(80, 30);
  add(100, std::nullopt);
  epoch.end_step();
  add(5, 5);
  EXPECT_THAT(epoch.metrics(), ElementsAre(FieldsAre("utilization/gpu", 60), FieldsAre("utilization/gpu3", 90),
                                           FieldsAre("utilization/gpu1", 30)));
}

TEST(RecentSteps, HaveNoForwardShareWhereTheReportHasNone) {
  StepFollower follower;
  for (const log::Event& event : events_in(Script{}.backward().update().backward().update().bytes()))
    follower.add(event);
  const std::map<std::string, double> figures = by_tag(follower.take());
  EXPECT_GT(figures.at("backward_share"), 0);
  EXPECT_FALSE(figures.contains("forward_share"));
}

/// Sums what a follower reports when it is asked after every `interval` events.
std::map<std::string, double> followed_totals(const Script& script, std::size_t interval) {
  std::map<std::string, double> totals;
  StepFollower follower;
  const auto take = [&] {
    std::map<std::string, double> figures = by_tag(follower.take());
    totals["steps"] += figures["steps"];
    for (const auto& [tag, value] : figures) {
      if (tag.ends_with("_share") || tag == "samples_per_s") totals[tag] += value * figures.at("wall_s");
    }
  };
  std::size_t count = 0;
  for (const log::Event& event : events_in(script.bytes())) {
    follower.add(event);
    if (++count % interval == 0) take();
  }
  take();
  return totals;
}

void expect_the_reports_figures_at_any_interval(const Script& script) {
  const analysis::Figures figures = report_of({script}, with_warmup(0)).figures;
  const analysis::Measured measured = required(figures.measured);
  for (const std::size_t interval : {1U, 2U, 7U, 10U, 100U, 100'000U}) {
    SCOPED_TRACE(interval);
    std::map<std::string, double> totals = followed_totals(script, interval);
    EXPECT_EQ(totals["steps"], measured.steps);
    EXPECT_NEAR(totals["samples_per_s"], required(figures.samples), 1e-6);
    for (std::size_t i = 0; i < log::phase_count; ++i) {
      const std::string tag = std::string{name_of(static_cast<log::Phase>(i))} + "_share";
      EXPECT_NEAR(totals[tag], measured.phases[i].seconds, 1e-6) << tag;
    }
  }
}

TEST(StepFollower, AgreesWithTheReportOnEvaluationCheckpointsAndPauses) {
  Script script;
  script.validate(2).iter().train(5).validate(3).exhaust(validation_set).scope("checkpoint", 20).train(2);
  expect_the_reports_figures_at_any_interval(script.wait(9).emit(Kind::gc_pause, 5 * ns_per_ms).train(3));
}

TEST(StepFollower, AgreesWithTheReportOnAccumulationWithALookAhead) {
  for (const int accumulation : {1, 4, 7}) {
    constexpr int batches = 30;
    Script script;
    script.iter().fetch(1);
    for (int batch = 1; batch <= batches; ++batch) {
      batch < batches ? script.fetch(static_cast<std::uint64_t>(batch) + 1) : script.exhaust();
      script.forward().backward();
      if (batch % accumulation == 0 || batch == batches) script.update();
    }
    expect_the_reports_figures_at_any_interval(script);
  }
}

TEST(StepFollower, AgreesWithTheReportOnBatchesThatOnlySeemedToBeFetchedAhead) {
  Script script;
  script.iter();
  for (int i = 0; i < 5; ++i) script.fetch().fetch().learn();
  expect_the_reports_figures_at_any_interval(script);
}

TEST(StepFollower, AgreesWithTheReportOnAPhaseThatSpansSteps) {
  Script script;
  script.begin("communication");
  for (int i = 0; i < 5; ++i) script.scope("forward", 2).wait(3).step({.samples = 4});
  expect_the_reports_figures_at_any_interval(script.end("communication").wait(1).step({.samples = 4}));
}

TEST(StepFollower, CountsTwoOptimizersAsOneStepEvenIfAskedBetweenThem) {
  Script script;
  script.iter();
  for (int i = 0; i < 6; ++i) script.fetch().learn().forward().backward().update(2);
  std::map<std::string, double> totals = followed_totals(script, 1);
  EXPECT_EQ(totals["steps"], 6);
  EXPECT_NEAR(totals["samples_per_s"], 48, 1e-6);
}

TEST(StepFollower, LeavesOutAStepThatLostEvents) {
  StepFollower follower;
  for (const log::Event& event : events_in(Script{}.iter().train(2).wait(900).emit(Kind::gap).train(4).bytes())) {
    follower.add(event);
  }
  const auto figures = by_tag(follower.take());
  EXPECT_EQ(figures.at("steps"), 3);
  EXPECT_EQ(figures.at("step_max_ms"), 8);
}

TEST(ResumedRun, NumbersDetectedStepsWithoutTurningDetectionOff) {
  const analysis::Timeline timeline = Script{}.emit(Kind::step_index, 10'001).iter().train(3).timeline();
  ASSERT_EQ(timeline.steps.size(), 3);
  EXPECT_EQ(timeline.number(0), 10'001);
  EXPECT_EQ(timeline.number(2), 10'003);
}

using RecentStepsTest = RecordingFixture;

TEST_F(RecentStepsTest, ReadersSeeEveryStepAndTakeNoneFromTheLog) {
  RecentSteps often;
  RecentSteps once;
  {
    const Recording recording{run()};
    for (int i = 0; i < 5; ++i) {
      step();
      record::flush();
      EXPECT_EQ(by_tag(often.take()).at("steps"), 1);
    }
    EXPECT_THAT(often.take(), IsEmpty());
    EXPECT_EQ(by_tag(once.take()).at("steps"), 5);
  }
  EXPECT_THAT(once.take(), IsEmpty());
  EXPECT_EQ(timeline().steps.size(), 5);
}

TEST_F(RecentStepsTest, AThreadDoesNotSeeTheStepsOfItsRingsLastOwner) {
  const Recording recording{run()};
  for (int i = 0; i < 2; ++i) {
    std::thread{[] {
      step();
      EXPECT_EQ(by_tag(RecentSteps{}.take()).at("steps"), 1);
    }}.join();
  }
}

TEST_F(RecentStepsTest, AnOverwrittenRingGivesItsLatestWholeSteps) {
  const Recording recording{run()};
  constexpr int steps = 200'000;
  for (int i = 0; i < steps; ++i) {
    step({.samples = 2});
    if (i % 10'000 == 0) record::flush();
  }
  const auto figures = by_tag(RecentSteps{}.take());
  EXPECT_THAT(figures.at("steps"), testing::AllOf(testing::Gt(steps / 2), testing::Lt(steps)));
  EXPECT_DOUBLE_EQ(figures.at("samples_per_s"), 2 * figures.at("steps_per_s"));
}

}  // namespace
}  // namespace stepwatch::test
