#include "runs/follower.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "growing_run.hpp"
#include "live/thresholds.hpp"
#include "log/directory.hpp"
#include "log/job_failure.hpp"
#include "script.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using analysis::LiveView;
using log::Phase;
using log::Status;
using testing::HasSubstr;

/// A run whose logs the test writes, and someone who follows it.
class Following : public GrowingRun {
 protected:
  /// `now_s` is on the clock of a log without an origin.
  const LiveView& look(double now_s = 0, const analysis::Options& options = {}) {
    if (!follower_) follower_.emplace(run_.path(), options);
    const runs::Follower::WallTime now{std::chrono::milliseconds{std::llround(now_s * 1e3)}};
    while (!follower_->update(now, {})) ++slices_;
    return follower_->view();
  }

  std::optional<runs::Follower> follower_;
  int slices_ = 0;
};

Script live_rank(int rank, int world_size) { return Script{}.status(Status::running).rank(rank, world_size); }

/// Steps of 100 ms, of which all but the rank's own work is waiting.
Script with_steps(Script script, int steps, std::int64_t data_ms = 5) {
  for (int i = 0; i < steps; ++i) {
    script.scope("data", data_ms).scope("forward", 45).scope("communication", 55 - data_ms).step({.samples = 4});
  }
  return script;
}

TEST_F(Following, TotalsAreTheReportsHoweverTheBytesArrive) {
  // The loader fetches a batch ahead, which only the start of a pass shows, and passes outlast the window.
  Script script = live_rank(0, 1);
  for (int pass = 0; pass < 4; ++pass) {
    script.iter().fetch(5);
    for (std::uint64_t i = 0; i < 90; ++i) script.fetch(1 + (i % 7)).wait(2000).learn();
    script.exhaust().learn().validate(3).exhaust(validation_set);
  }
  const std::string bytes = script.bytes();
  for (std::size_t at = 0, size = 5; at < bytes.size(); at += size, size = 1 + (size * 31 % 257)) {
    append(0, bytes.substr(at, size));
    look();
  }
  const analysis::Figures whole = report_of({script}).figures;
  const LiveView& view = look();
  EXPECT_EQ(view.step, 364U);
  EXPECT_EQ(view.samples, required(whole.samples));
  EXPECT_NEAR(view.wall_s, whole.wall_s, 1e-6);
  EXPECT_NEAR(required(view.measured).seconds, 60, 3);
}

TEST_F(Following, JoinsALongRunInSlicesAndShowsOnlyItsPresent) {
  Script script = live_rank(0, 1);
  script.step({.samples = 4, .index = 5001});
  append(0, with_steps(with_steps(script, 15'000, 50), 700).bytes());
  const LiveView& view = look();
  EXPECT_GT(slices_, 1);
  EXPECT_EQ(view.step, 20'701U);
  EXPECT_EQ(view.samples, 4 * 15'701);
  EXPECT_NEAR(required(view.measured).steps, 600, 1);
  EXPECT_NEAR(required(view.measured).phase(Phase::data).share, 0.05, 1e-4);
}

TEST_F(Following, ReadsNoByteTwice) {
  const std::string bytes = with_steps(live_rank(0, 1), 30).bytes();
  append(0, bytes);
  EXPECT_EQ(look().step, 30U);
  write_file(log_path(0), std::string(bytes.size(), 'x'));
  append_events(0, with_steps(live_rank(0, 1).wait(3000), 5));
  EXPECT_EQ(look().step, 35U);
}

TEST_F(Following, ComparesTheSameStepsOfRanksWhoseLogsAreAtDifferentPoints) {
  for (int rank = 0; rank < 3; ++rank) {
    Script script = live_rank(rank, 4).set(log::key::host, "node" + std::to_string(rank));
    // Heavy steps are heavy on every rank, and would look like imbalance if they were paired wrongly.
    for (int i = 0; i < 900 + rank; ++i) {
      script.scope("forward", i % 3 == 0 ? 110 : 20).scope("data", rank == 1 ? 31 : 1);
      script.scope("communication", rank == 1 ? 1 : 31).step();
    }
    append(rank, script.bytes());
  }
  const LiveView& view = look();
  ASSERT_EQ(view.findings.size(), 1U);
  EXPECT_EQ(view.findings[0].cause->id, "straggler");
  EXPECT_THAT(view.findings[0].headline, testing::EndsWith("% of the time."));  // Not of the run: this is a window.
  ASSERT_EQ(view.slowest_ranks.size(), 3U);
  EXPECT_EQ(view.slowest_ranks[0].host, "node1");
  EXPECT_EQ(view.slowest_ranks[0].phase, Phase::data);
  EXPECT_NEAR(view.slowest_ranks[0].excess_ms, 30, 1e-3);
  EXPECT_THAT(view.missing_ranks, testing::ElementsAre(3));
}

TEST_F(Following, SaysHowLongEachRankHasBeenInItsPhaseAndPutsTheOddOneFirst) {
  for (int rank = 0; rank < 3; ++rank) {
    Script script = with_steps(live_rank(rank, 3), 10).begin("data");
    if (rank != 2) script.wait(500).end("data").begin("communication");
    append(rank, script.bytes());
  }
  EXPECT_THAT(look(2).stalls, testing::IsEmpty());
  const LiveView& view = look(21);
  ASSERT_EQ(view.stalls.size(), 3U);
  EXPECT_THAT(view.stalls[0], testing::FieldsAre(2, "", Status::running, 11, Phase::data, 20));
  EXPECT_THAT(view.stalls[1], testing::FieldsAre(0, "", Status::running, 11, Phase::communication, 19.5));
  EXPECT_EQ(view.history.back().rate, 0);
}

TEST_F(Following, TakesARankWhoseGpuStandsInACollectiveForWaitingWhereverItsHostIs) {
  using enum log::GpuPlace::State;
  const std::array<log::GpuPlace, 3> gpus{{{.state = behind, .phase = Phase::communication},
                                           {.state = behind, .phase = Phase::forward},
                                           {.state = caught_up}}};
  for (int rank = 0; const log::GpuPlace& gpu : gpus) {
    const log::Stall stall{.ms = 9000, .seen_ns = 10'000 * ns_per_ms, .gpu = gpu};
    append(rank, with_steps(live_rank(rank, 3), 10).set(log::key::stall, log::stall_text(stall)).bytes());
    ++rank;
  }
  look(2);
  using testing::_;
  EXPECT_THAT(look(21).stalls, testing::ElementsAre(testing::FieldsAre(2, _, _, _, Phase::other, _),
                                                    testing::FieldsAre(1, _, _, _, Phase::forward, _),
                                                    testing::FieldsAre(0, _, _, _, Phase::communication, _)));
}

TEST_F(Following, TakesNeitherEvaluationNorAnotherClockForAStall) {
  Script script = live_rank(0, 1);
  append(0, script.iter().train(10).validate(3000).bytes());
  EXPECT_THAT(look(9.5).stalls, testing::IsEmpty());
  look(3600);
  append_events(0, live_rank(0, 1).wait(9100).train(1));
  look(3601);
  append_events(0, live_rank(0, 1).wait(10'100).train(1));
  EXPECT_THAT(look(3602).stalls, testing::IsEmpty());
}

TEST_F(Following, CountsOnAfterARestartButMeasuresOnlyTheNewProcess) {
  append(0, with_steps(Script{}.status(Status::failed), 800, 50).bytes());
  EXPECT_TRUE(look(81).has_ended());
  Script restart = Script{}.status(Status::running).set(log::key::origin_unix_ns, 90'000 * ns_per_ms);
  append(1, restart.bytes());
  EXPECT_FALSE(look(90).has_ended());
  append_events(1, with_steps(restart, 10));
  const LiveView& view = look(91);
  EXPECT_EQ(view.restarts, 1U);
  EXPECT_EQ(view.step, 810U);
  EXPECT_EQ(view.samples, 4 * 810);
  EXPECT_NEAR(view.wall_s, 91, 1e-6);
  EXPECT_EQ(required(view.measured).steps, 10);
}

TEST_F(Following, ARankThatDiedLongAgoAddsNothingToTheRate) {
  append(0, with_steps(live_rank(0, 2), 2000).bytes());
  append(1, with_steps(live_rank(1, 2).status(Status::killed), 500).bytes());
  const LiveView& view = look(200);
  EXPECT_NEAR(required(required(view.measured).throughput.samples_per_s), 40, 1e-6);
  EXPECT_EQ(view.samples, 4 * 2500);
  ASSERT_EQ(view.stalls.size(), 1U);
  EXPECT_EQ(view.stalls[0].status, Status::killed);
  EXPECT_NEAR(view.stalls[0].seconds, 150, 1e-6);
}

TEST_F(Following, ShowsAGpuAsItIsNowAndHonoursTheOptions) {
  for (int rank = 0; rank < 2; ++rank) {
    Script script = live_rank(rank, 2).set(log::key::gpu_uuid, "GPU-" + std::to_string(rank));
    for (int i = 0; i < 80; ++i) script = with_steps(script, 10).gauge(log::Gauge::gpu_utilization, 90);
    append(rank, script.wait(500).gauge(log::Gauge::gpu_utilization, 0).bytes());
  }
  const LiveView& view = look(81, {.warmup = 750, .data_parallel = 1});
  EXPECT_EQ(view.samples, 4 * 800);
  EXPECT_EQ(required(view.measured).steps, 50);
  ASSERT_EQ(view.gpus.size(), 2U);
  EXPECT_EQ(view.gpus[0].utilization, 0);
}

TEST_F(Following, WaitsForALogAndOutlivesTheRun) {
  EXPECT_EQ(look().state, LiveView::State::waiting);
  append(0, with_steps(live_rank(0, 1), 7).bytes());
  EXPECT_EQ(look().step, 7U);
  std::filesystem::remove_all(run_.path());
  EXPECT_EQ(look().state, LiveView::State::deleted);
  EXPECT_EQ(look().step, 7U);

  write_file(log_path(1), with_steps(live_rank(0, 1), 2).bytes());
  EXPECT_EQ(look().state, LiveView::State::following);
  EXPECT_EQ(look().step, 2U);
  append(2, "no log at all");
  EXPECT_THAT(error_of([this] { look(); }), HasSubstr("2.swlog': it is not a stepwatch log"));
}

TEST(LogWindow, StaysWithinItsBudgetThroughStepsOfAnySize) {
  constexpr std::size_t budget = 1000;
  analysis::LogWindow window;
  std::size_t max_bytes = 0;
  const auto add = [&](Script script) {
    window.add(script.status(Status::running).bytes());
    const analysis::Timeline timeline = window.timeline(Status::running);
    window.forget_steps(timeline, window.surplus_steps(timeline, budget));
    window.trim(budget);
    max_bytes = std::max(max_bytes, window.bytes());
  };
  std::int64_t ms = 0;
  for (int i = 0; i < 20; ++i, ms += 10'000) add(with_steps(Script{}.wait(ms), 100));
  EXPECT_LT(max_bytes, 2 * budget);
  for (int i = 0; i < 20; ++i, ms += 1000) add(Script{}.wait(ms).validate(300));
  add(with_steps(Script{}.wait(ms), 3));
  EXPECT_LE(max_bytes, budget * analysis::threshold::max_budgets_a_window);

  const analysis::Timeline timeline = window.timeline(Status::running);
  EXPECT_EQ(timeline.number(timeline.steps.size() - 1), 2003U);
  EXPECT_EQ(timeline.steps.size() - window.trimmed_steps(timeline), 2U);
}

}  // namespace
}  // namespace stepwatch::test
