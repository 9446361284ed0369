#include <gmock/gmock.h>

#include <random>

#include "measure/readings.hpp"
#include "probes/gpu/device_clock.hpp"
#include "script.hpp"

namespace stepwatch::test {
namespace {

using log::Kind;
using log::Phase;

/// The host takes 1 ms to launch each of 10, 20 and 5 ms of work.
Script& learn_on_gpu(Script& script) {
  script.emit(Kind::forward_begin, learning).launch(10).wait(1).emit(Kind::forward_end);
  script.emit(Kind::backward_begin).launch(20).wait(1).emit(Kind::backward_end);
  return script.emit(Kind::update_begin, 1).launch(5).wait(1).emit(Kind::update_end);
}

template <typename Between>
Script gpu_job(Between between, int steps = 40) {
  Script script;
  script.use_gpu().emit(Kind::iter_begin, 1).emit(Kind::loader_workers, 0).emit(Kind::iter_end);
  for (int i = 0; i < steps; ++i) between(learn_on_gpu(script));
  return script;
}

Script& decode_for(Script& script, std::int64_t ms) {
  script.emit(Kind::fetch_begin, 1).wait(ms).emit(Kind::wait_running_us, static_cast<std::uint64_t>(ms) * 1000);
  return script.emit(Kind::batch_samples, 8).emit(Kind::fetch_end);
}

double gpu_ms(const analysis::Report& report, Phase phase) {
  return report.figures.measured ? report.figures.measured->phase(phase).mean_ms : -1;
}

analysis::Report gpu_report(const Script& script) { return report_of({script}, with_warmup(1)); }

TEST(DeviceTime, PhasesTakeWhatTheyTookOnTheGpu) {
  const analysis::Report report = gpu_report(gpu_job([](Script&) {}));
  EXPECT_NEAR(gpu_ms(report, Phase::forward), 10, 1e-3);
  EXPECT_NEAR(gpu_ms(report, Phase::backward), 20, 1e-3);
  EXPECT_NEAR(gpu_ms(report, Phase::optimizer), 5, 1e-3);
  EXPECT_NEAR(report.figures.wall_s, 40 * 0.035, 1e-6);
}

TEST(DeviceTime, WaitingForTheGpuIsNotHostTime) {
  const analysis::Report report = gpu_report(gpu_job([](Script& script) { script.wait_for_gpu().wait(1); }));
  EXPECT_NEAR(gpu_ms(report, Phase::other), 1, 1e-3);
  EXPECT_EQ(report.verdict(), "healthy");
}

TEST(DeviceTime, ALoaderThatWaitsWhileQueuedWorkRunsIsNotInputBound) {
  const analysis::Report report = gpu_report(gpu_job([](Script& script) { decode_for(script, 30); }));
  EXPECT_EQ(gpu_ms(report, Phase::data), 0);
  EXPECT_EQ(report.verdict(), "healthy");
}

TEST(DeviceTime, DataIsTheWaitThatLeftTheGpuIdleButAdviceCoversAllOfTheLoading) {
  const analysis::Report report =
      gpu_report(gpu_job([](Script& script) { decode_for(script, 132); }).set(log::key::usable_cpus, 16));
  EXPECT_NEAR(gpu_ms(report, Phase::data), 100, 1e-3);
  ASSERT_EQ(report.verdict(), "input_cpu");
  EXPECT_THAT(report.findings[0].advice, testing::HasSubstr("from 0 to 4."));
  EXPECT_THAT(report.findings[0].evidence, testing::HasSubstr("computing for 100%"));
}

TEST(DeviceTime, AGarbageCollectionCountsOnlyOnceTheGpuIsIdle) {
  EXPECT_EQ(gpu_ms(gpu_report(gpu_job([](Script& script) { script.collect_garbage(30); })), Phase::gc), 0);
  EXPECT_NEAR(gpu_ms(gpu_report(gpu_job([](Script& script) { script.collect_garbage(50); })), Phase::gc), 18, 1e-3);
}

TEST(DeviceTime, WorkThatIsLaunchedOutsidePhasesIsKnownToBeTheGpus) {
  const analysis::Timeline timeline = gpu_job([](Script& script) { script.launch(15); }).timeline();
  ASSERT_TRUE(timeline.has_device_time);
  EXPECT_NEAR(timeline.steps[7].phase_s[index_of(Phase::other)], 0.015, 1e-6);
  EXPECT_NEAR(timeline.other_on_device_s[7], 0.015, 1e-6);
}

TEST(DeviceTime, MarksStayPairedWhenTheirNumbersWrapAround) {
  const analysis::Report report = gpu_report(gpu_job([](Script& script) { script.wait_for_gpu(); }, 3000));
  EXPECT_NEAR(gpu_ms(report, Phase::backward), 20, 1e-3);
}

TEST(DeviceTime, AMarkThatWasNeverReadKeepsTheHostsTime) {
  Script script;
  script.emit(Kind::device_mark, 5).fetch().learn().emit(Kind::device_mark, 6).fetch().learn();
  script.on_stream(0, 500).emit(Kind::device_reached, log::reached_value(5, log::never_reached));
  const analysis::Timeline timeline = script.emit(Kind::device_reached, log::reached_value(7, 1)).timeline();
  EXPECT_FALSE(timeline.has_device_time);
  EXPECT_EQ(timeline.steps[1].end_ns, 16 * ns_per_ms);
}

TEST(DeviceTime, AScopeHasBothTimesAndStaysInItsOwnStep) {
  const Script script =
      gpu_job([](Script& step) { step.mark().begin("average").launch(7).wait(2).mark().end("average"); });
  const std::string file = script.bytes();
  log::Contents contents;
  log::index_file(file, contents);
  const auto timeline =
      analysis::build_timeline(contents, log::Status::finished, {.scopes_per_step = true, .spans = {}});
  const analysis::ScopeNode& scope = timeline.scopes.main.at(0);
  EXPECT_EQ(scope.total_ns, 40 * (2 * ns_per_ms));
  EXPECT_EQ(scope.device_count, 40);
  EXPECT_EQ(scope.device_ns, 40 * (7 * ns_per_ms));
  EXPECT_THAT(std::span{timeline.scope_s.at("average")}.subspan(1), testing::Each(testing::FloatEq(0.002F)));
}

TEST(DeviceTime, PyTorchsMemoryStaysWithItsStepWhileTheHostRunsAhead) {
  Script script;
  script.use_gpu();
  for (std::uint64_t step = 0; step < 20; ++step) {
    script.forward().gauge(log::Gauge::torch_allocated, 100 + step);
    script.emit(Kind::backward_begin).launch(30).emit(Kind::backward_end).update();
  }
  const analysis::Timeline timeline = script.timeline();
  for (std::size_t step = 0; step < 20; ++step) EXPECT_EQ(analysis::peak_allocated_kib(timeline, step), 100 + step);
}

TEST(DeviceClock, FollowsAGpuWhoseClockDriftsForADay) {
  for (const double rate : {1 - 50e-6, 1 + 50e-6}) {
    probes::DeviceClock clock;
    std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): the same day each time.
    std::uniform_real_distribution<double> within_a_poll{0, 20e6};
    constexpr double phase_ns = 100e6;
    double worst_ns = 0;
    // The GPU never runs dry, so only the polls bound it.
    for (int i = 0; i < 864'000; ++i) {
      const double true_ns = 1e15 + (i * phase_ns);
      const double asked_ns = true_ns - within_a_poll(random);
      const double placed_ns = clock.place(static_cast<float>(phase_ns * rate), asked_ns, asked_ns + 20e6);
      if (i > 200) worst_ns = std::max(worst_ns, std::abs(placed_ns - true_ns));
    }
    EXPECT_LT(worst_ns, 4e6);
  }
}

}  // namespace
}  // namespace stepwatch::test
