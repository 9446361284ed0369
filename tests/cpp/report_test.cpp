// From steps to the figures, status and findings of a job.
#include "diagnose/report.hpp"

#include <gmock/gmock.h>

#include "measure/step_table.hpp"
#include "script.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using analysis::Measured;
using analysis::Report;
using log::Kind;
using log::Phase;
using log::Status;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;

/// Steps keep their phases in single precision.
constexpr double tolerance = 1e-4;

/// Explicit steps of 10 samples each.
Script steps_of(const std::vector<std::int64_t>& durations_ms) {
  Script script;
  for (const std::int64_t ms : durations_ms) script.scope("forward", ms).step({.samples = 10});
  return script;
}

/// Four steps and 40 samples, at 1,000 samples a second.
Script steady() { return steps_of({10, 10, 10, 10}); }

Measured measured_in(const Report& report) { return required(report.figures.measured); }
double samples_per_s(const Report& report) { return required(measured_in(report).throughput.samples_per_s); }

analysis::Options with_data_parallel(std::size_t size) { return {.warmup = {}, .data_parallel = size}; }

TEST(Warmup, CountsInTheTotalsButNotInTheRates) {
  const Report report = report_of({steps_of({900, 40, 10, 10, 10, 10, 10, 10})});
  EXPECT_EQ(report.figures.warmup_steps, 2U);
  EXPECT_EQ(report.figures.steps, 8U);
  EXPECT_EQ(report.figures.samples, 80);
  EXPECT_DOUBLE_EQ(report.figures.wall_s, 1);
  EXPECT_DOUBLE_EQ(report.figures.warmup_s, 0.94);
  EXPECT_DOUBLE_EQ(measured_in(report).step_ms.max, 10);
  EXPECT_DOUBLE_EQ(measured_in(report).phase(Phase::forward).seconds, 0.06);
  EXPECT_DOUBLE_EQ(samples_per_s(report), 1000);
}

TEST(Warmup, IsNeitherJitterNorALaterSlowStepNorTheOnlyStep) {
  EXPECT_EQ(report_of({steps_of({12, 500, 10, 10, 10, 10, 10, 10})}).figures.warmup_steps, 0U);
  EXPECT_EQ(report_of({steps_of({900})}).figures.warmup_steps, 0U);
}

TEST(Warmup, IsAtMostAQuarterOfTheSteps) {
  EXPECT_EQ(report_of({steps_of({90, 90, 90, 10, 10, 10, 10, 10})}).figures.warmup_steps, 2U);
}

TEST(Warmup, ThatIsGivenOverridesDetection) {
  const Script script = steps_of({900, 30, 20, 10});
  EXPECT_DOUBLE_EQ(measured_in(report_of({script}, with_warmup(0))).step_ms.mean, 240);
  EXPECT_DOUBLE_EQ(measured_in(report_of({script}, with_warmup(2))).step_ms.mean, 15);
}

TEST(Warmup, OfOneRankIsEveryRanks) {
  const Report report = report_of({steady().rank(0, 2), steps_of({900, 10, 10, 10}).rank(1, 2)});
  EXPECT_EQ(report.ranks.at(0).figures.warmup_steps, 1U);
}

TEST(Figures, PercentilesInterpolateBetweenNeighbours) {
  const auto ms = measured_in(report_of({steps_of({30, 10, 140, 40, 20})}, with_warmup(0))).step_ms;
  EXPECT_DOUBLE_EQ(ms.mean, 48);
  EXPECT_DOUBLE_EQ(ms.p50, 30);
  EXPECT_DOUBLE_EQ(ms.p90, 100);
  EXPECT_DOUBLE_EQ(ms.p95, 120);
  EXPECT_DOUBLE_EQ(ms.p99, 136);
  EXPECT_DOUBLE_EQ(ms.max, 140);
}

TEST(Figures, EveryPercentileOfOneValueIsThatValue) {
  std::array values{7.0};
  for (const double percent : {0.0, 50.0, 100.0}) EXPECT_EQ(percentile(values, percent), 7);
}

TEST(Figures, StartupWallAndShutdownTileTheProcess) {
  const analysis::Figures figures = report_of({Script{}.wait(500).train(25).wait(300)}).figures;
  EXPECT_DOUBLE_EQ(figures.startup_s, 0.5);
  EXPECT_DOUBLE_EQ(figures.wall_s, 0.2);
  EXPECT_DOUBLE_EQ(figures.shutdown_s, 0.3);
  EXPECT_NEAR(required(figures.lost).goodput(), 0.2, tolerance);
}

TEST(Figures, ValidationAndCheckpointsLowerOnlyTheEndToEndThroughput) {
  const Report report = report_of({Script{}.train(5).validate(3).scope("checkpoint", 70).train(5)});
  const Measured measured = measured_in(report);
  EXPECT_NEAR(samples_per_s(report), 500, tolerance);
  EXPECT_NEAR(required(measured.training_only.samples_per_s), 1000, tolerance);
  EXPECT_NEAR(measured.training_only.steps_per_s, 125, tolerance);
  EXPECT_NEAR(measured.phase(Phase::checkpoint).share, 70.0 / 160, tolerance);
  EXPECT_NEAR(measured.phase(Phase::evaluation).share, 10.0 / 160, tolerance);
}

TEST(Figures, OfAResumedRunCoverOnlyItsOwnSteps) {
  Script script;
  script.scope("forward", 10).step({.samples = 10, .index = 10'000}).wait(10).step({.samples = 10});
  EXPECT_EQ(report_of({script}).figures.steps, 2U);
  EXPECT_DOUBLE_EQ(samples_per_s(report_of({script})), 1000);
  std::vector<std::uint64_t> numbers;
  analysis::for_each_step_row(job_of({script}), [&](const analysis::StepRow& row) { numbers.push_back(row.step); });
  EXPECT_THAT(numbers, ElementsAre(10'000, 10'001));
}

TEST(Figures, TokensAreCountedWithAndWithoutPadding) {
  Script script;
  for (const std::uint64_t tokens : {100U, 300U}) {
    script.emit(Kind::fetch_begin, training_set).wait(3).emit(Kind::batch_tokens, tokens);
    script.emit(Kind::batch_unpadded_tokens, tokens - 50).emit(Kind::fetch_end).learn();
  }
  const Report report = report_of({script});
  EXPECT_EQ(report.figures.tokens, 400);
  EXPECT_EQ(report.figures.unpadded_tokens, 300);
  EXPECT_DOUBLE_EQ(required(measured_in(report).throughput.tokens_per_s), 20'000);
}

TEST(Figures, SamplesAreUnknownWhenFewStepsHaveAny) {
  const Report report = report_of({Script{}.train(1).learn().learn().learn()});
  EXPECT_EQ(report.figures.samples, std::nullopt);
  EXPECT_EQ(report.sample_source, analysis::SampleSource::none);
}

TEST(Ranks, AddTheirSamplesAndAverageTheirPhases) {
  Script waiting;
  for (int i = 0; i < 4; ++i) waiting.scope("forward", 5).scope("communication", 5).step({.samples = 30});
  const Report report = report_of({waiting.rank(1, 2), steady().rank(0, 2)});
  EXPECT_EQ(report.figures.steps, 4U);
  EXPECT_EQ(report.figures.samples, 160);
  EXPECT_DOUBLE_EQ(samples_per_s(report), 4000);
  EXPECT_DOUBLE_EQ(measured_in(report).throughput.steps_per_s, 100);
  EXPECT_NEAR(measured_in(report).phase(Phase::communication).share, 0.25, tolerance);
  EXPECT_EQ(report.ranks.at(1).figures.samples, 120);
}

TEST(Ranks, ThatShareABatchCountItOnce) {
  const Report report = report_of({steady().rank(0, 4), steady().rank(1, 4), steady().rank(2, 4), steady().rank(3, 4)},
                                  with_data_parallel(2));
  EXPECT_EQ(report.figures.samples, 80);
  EXPECT_DOUBLE_EQ(samples_per_s(report), 2000);
}

TEST(Ranks, ThatShareABatchCountItInFullWhenOnlyOneOfThemLoadsIt) {
  const Report report =
      report_of({Script{}.train(2).rank(0, 2), Script{}.learn().learn().rank(1, 2)}, with_data_parallel(1));
  EXPECT_EQ(report.figures.samples, 16);
  EXPECT_DOUBLE_EQ(samples_per_s(report), 1000);
}

TEST(Ranks, MustDivideByTheDataParallelSize) {
  for (const std::size_t size : {0U, 3U, 8U}) {
    EXPECT_THAT(error_of([size] { job_of({steady().rank(0, 4)}, with_data_parallel(size)); }),
                HasSubstr("doesn't divide the run's 4 rank(s)"));
  }
}

TEST(Ranks, ThatRecordedNothingAreNamedAndNotMadeUp) {
  const Report report = report_of({steady().rank(1, 4)});
  EXPECT_THAT(report.missing_ranks, ElementsAre(0, 2, 3));
  EXPECT_EQ(report.figures.samples, 40);
  EXPECT_THAT(report.notes, Contains(HasSubstr("Nothing was recorded for ranks 0, 2-3")));
}

TEST(Ranks, ThatRestartCountTheDowntimeInTheWallTimeOnly) {
  const Report report =
      report_of({steady().set(log::key::origin_unix_ns, 960 * ns_per_ms), steady().status(Status::killed)});
  EXPECT_THAT(report.ranks, SizeIs(1));
  EXPECT_EQ(report.status, Status::finished);
  EXPECT_EQ(report.figures.restarts, 1U);
  EXPECT_EQ(report.figures.steps, 8U);
  EXPECT_DOUBLE_EQ(report.figures.wall_s, 1);
  EXPECT_DOUBLE_EQ(samples_per_s(report), 1000);
  EXPECT_NEAR(required(report.figures.lost).goodput(), 0.08, tolerance);
}

TEST(Ranks, AreNumberedWhenProcessesTrainSideBySideWithoutAny) {
  const Report report = report_of({steady(), steady().set(log::key::origin_unix_ns, ns_per_ms)});
  EXPECT_THAT(report.ranks, SizeIs(2));
  EXPECT_EQ(report.figures.restarts, 0U);
  EXPECT_THAT(report.notes, Contains(HasSubstr("side by side")));
}

TEST(Ranks, DoNotIncludeHelpersThatTookNoStep) {
  const Report report = report_of({Script{}.scope("download", 5).status(Status::killed), steady()});
  EXPECT_THAT(report.ranks, SizeIs(1));
  EXPECT_EQ(report.figures.restarts, 0U);
  EXPECT_EQ(report.status, Status::finished);
  EXPECT_THAT(report.notes, Contains("Left out 1 process that took no step."));
}

TEST(Ranks, ThatWeNumberedMakeAHelperOfAProcessWithThatNumberAndNoStep) {
  const Script idle = Script{}.scope("download", 5).rank(1, 2).set(log::key::origin_unix_ns, 2 * ns_per_ms);
  const Report report = report_of({steady(), steady().set(log::key::origin_unix_ns, ns_per_ms), idle});
  EXPECT_THAT(report.ranks, SizeIs(2));
  EXPECT_EQ(report.figures.restarts, 0U);
  EXPECT_THAT(report.notes, Contains("Left out 1 process that took no step."));
}

/// One that saw its command end, unless that is still running.
Script launcher(Status status) {
  Script script = Script{}.set(log::key::role, log::launcher_role).status(status);
  return status == Status::running ? script : script.set(log::key::ending_detail, "exit code 1");
}

std::string status_of(Status first, Status second, std::vector<Script> launchers = {}) {
  launchers.push_back(steady().rank(0, 2).status(first));
  launchers.push_back(steady().rank(1, 2).status(second));
  return name_of(job_of(launchers).status);
}

TEST(JobStatus, IsRunningWhileAnyProcessIs) {
  EXPECT_EQ(status_of(Status::failed, Status::running), "running");
  EXPECT_EQ(status_of(Status::killed, Status::killed, {launcher(Status::running)}), "running");
}

TEST(JobStatus, IsTheWorstOfTheRanks) {
  EXPECT_EQ(status_of(Status::finished, Status::finished), "finished");
  EXPECT_EQ(status_of(Status::finished, Status::killed), "killed");
  EXPECT_EQ(status_of(Status::killed, Status::failed), "failed");
}

TEST(JobStatus, FollowsTheCommandUnlessARankKnowsBetter) {
  EXPECT_EQ(status_of(Status::finished, Status::finished, {launcher(Status::failed)}), "failed");
  EXPECT_EQ(status_of(Status::finished, Status::killed, {launcher(Status::finished)}), "finished");
  EXPECT_EQ(status_of(Status::finished, Status::failed, {launcher(Status::finished)}), "failed");
  EXPECT_EQ(status_of(Status::finished, Status::killed, {launcher(Status::failed)}), "killed");
}

TEST(JobStatus, IgnoresALauncherThatWasItselfKilled) {
  const Script killed = Script{}.set(log::key::role, log::launcher_role).status(Status::killed);
  EXPECT_EQ(status_of(Status::finished, Status::finished, {killed}), "finished");
}

std::string why_no_steps(const Script& script, const analysis::Options& options = {}) {
  const Report report = report_of({script}, options);
  EXPECT_EQ(report.verdict(), "no_steps");
  return report.unknown.at("step_ms");
}

TEST(NoSteps, ComesWithTheReason) {
  EXPECT_THAT(why_no_steps(launcher(Status::finished)), HasSubstr("No process used"));
  EXPECT_THAT(why_no_steps(Script{}.scope("work", 5)), HasSubstr("step() was not called"));
  EXPECT_THAT(why_no_steps(Script{}.validate(3)), HasSubstr("no optimizer made an update"));
  EXPECT_THAT(why_no_steps(Script{}.fetch().status(Status::running)), HasSubstr("No step has ended yet"));
  EXPECT_THAT(report_of({Script{}.fetch().status(Status::failed)}).unknown["step_ms"],
              HasSubstr("ended before its first"));
  EXPECT_THAT(why_no_steps(steady(), with_warmup(100)), HasSubstr("Every step is within the warm-up"));
}

TEST(Notes, SayHowManyEventsWereDroppedAndWhetherStepsWereAmongThem) {
  Script script = steady().emit(Kind::dropped, 5).emit(Kind::dropped, 1195);
  script.on_stream(2, 0).emit(Kind::dropped, 34);
  EXPECT_EQ(report_of({script}).figures.dropped_events, 1234U);
  EXPECT_THAT(report_of({script}).notes, Contains(HasSubstr("All were scopes")));
  EXPECT_THAT(report_of({script.emit(Kind::gap)}).notes, Contains(HasSubstr("Some were steps or phases")));
}

TEST(Notes, SayWhereACrashedJobStopped) {
  const Script script = steady().begin("backward").wait(25).status(Status::killed);
  EXPECT_THAT(report_of({script}).notes, Contains(HasSubstr("Step 5 is unfinished after 25.0 ms, in backward")));
}

}  // namespace
}  // namespace stepwatch::test
