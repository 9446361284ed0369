// What `top` shows of a long run before it has read all of it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "growing_run.hpp"
#include "log/job_failure.hpp"
#include "output/top/top.hpp"
#include "runs/follower.hpp"
#include "script.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using analysis::LiveView;
using log::Phase;
using log::Status;
using testing::HasSubstr;
using testing::IsEmpty;

/// Enough that the middle of a lone log is skipped.
constexpr int long_run_steps = 30'000;

/// Steps of 100 ms, with 4 samples.
Script& add_paced_steps(Script& script, int steps, std::int64_t data_ms = 5) {
  for (int i = 0; i < steps; ++i) {
    script.scope("data", data_ms).scope("forward", 45).scope("communication", 55 - data_ms).step({.samples = 4});
  }
  return script;
}

/// As a recorder writes them: every half second, a chunk of each stream.
std::string interleaved_bytes(const Script& script) {
  const std::string whole = script.bytes();
  log::Contents contents;
  log::index_file(whole, contents);
  std::map<std::pair<std::int64_t, std::uint64_t>, std::vector<log::Event>> chunks;
  for (const auto& [id, stream] : contents.streams) {
    log::for_each_event(stream, [&chunks, id](const log::Event& event) {
      chunks[{event.time_ns / (500 * ns_per_ms), id}].push_back(event);
    });
  }
  std::string bytes = log::file_header() + log::facts_chunk(log::property_facts(contents.properties));
  for (const auto& [key, events] : chunks) log::append_stream(key.second, events, bytes);
  return bytes;
}

std::string screen_text_of(const LiveView& view) {
  constexpr output::Capabilities plain{.colour = false, .unicode = false};
  std::string text;
  for (const std::string& line : output::top_screen(view, {}, {.columns = 120, .rows = 50}, plain)) text += line + '\n';
  return text;
}

class Previewing : public GrowingRun {
 protected:
  /// `now_s` is on the clock of a log without an origin.
  static runs::Follower::WallTime at(int now_s) { return runs::Follower::WallTime{std::chrono::seconds{now_s}}; }

  const LiveView& first_view(int now_s = 0) {
    runs::Follower& follower =
        follower_.emplace(run_.path(), analysis::Options{}, runs::PreviewOptions{.min_run_bytes = 0});
    while (follower.view().state == LiveView::State::reading) follower.update(at(now_s), {});
    return follower.view();
  }
  bool update(int now_s) { return follower_ && follower_->update(at(now_s), {}); }
  void catch_up(int now_s = 0) {
    while (!update(now_s)) continue;
  }
  /// Of a reader that skips nothing, in its second pass.
  [[nodiscard]] std::string screen_without_preview(int now_s = 0) const {
    runs::RunReader reader{run_.path(), {}};
    for (int passes = 0; passes < 2;) passes += reader.update(at(now_s), {}) ? 1 : 0;
    return screen_text_of(reader.view());
  }

  std::optional<runs::Follower> follower_;
};

TEST_F(Previewing, ShowsThePresentWithoutReadingTheMiddleOfALog) {
  Script head = Script{}.status(Status::running).set(log::key::flops_per_step, "1e9").set(log::key::peak_flops, "1e12");
  append(0, add_paced_steps(head, 100, 50).bytes());
  std::filesystem::resize_file(log_path(0), std::uint64_t{1} << 36U);  // A hole, which takes no room.
  Script tail = Script{}.status(Status::running).wait(1'000'000);
  append_events(0, add_paced_steps(tail, 700, 30));

  const LiveView& view = first_view(1070);
  EXPECT_TRUE(view.is_preview);
  EXPECT_EQ(view.read_share, 0);
  EXPECT_EQ(output::top_line(view),
            "?:??:?? running, 1 rank, step ? | pending | last 600 steps, 60.0 s: 40.0 samples/s, 100 ms a step, data "
            "30%, forward 45%, communication 25%\n");
  EXPECT_THAT(screen_text_of(view), testing::AllOf(HasSubstr("step pending"), HasSubstr("Verdict   Pending"),
                                                   testing::Not(HasSubstr("So far"))));
}

TEST_F(Previewing, EndsInTheViewOfAReaderThatSkipsNothing) {
  Script script = Script{}.step({.index = 5001});
  append(0, add_paced_steps(script, long_run_steps, 50).bytes());
  const LiveView& view = first_view();
  EXPECT_TRUE(view.is_preview);
  EXPECT_TRUE(view.has_ended());
  EXPECT_THAT(view.findings, IsEmpty());
  catch_up();
  EXPECT_FALSE(view.is_preview);
  EXPECT_EQ(view.step, 5001U + long_run_steps);
  EXPECT_THAT(view.findings, testing::SizeIs(1));
  EXPECT_EQ(screen_text_of(view), screen_without_preview());
}

TEST_F(Previewing, StaysLiveAndNeverGoesBackInTime) {
  Script script = Script{}.status(Status::running);
  append(0, add_paced_steps(script, long_run_steps).bytes());
  const LiveView& view = first_view(3000);
  EXPECT_FALSE(update(3000));
  EXPECT_GT(view.read_share, 0);

  Script later = Script{}.status(Status::killed).wait(3'000'000);
  append_events(0, add_paced_steps(later, 700, 30));
  EXPECT_FALSE(update(3070));
  EXPECT_TRUE(view.is_preview);
  EXPECT_EQ(view.status, Status::killed);
  EXPECT_GT(required(view.measured).phase(Phase::data).share, 0.1);
  while (!update(3070)) EXPECT_EQ(view.status, Status::killed);
  EXPECT_EQ(view.status, Status::killed);
  EXPECT_EQ(view.samples, 4 * (long_run_steps + 700));
}

TEST_F(Previewing, ComparesTheSameStepsOfRanksWhoseLogsAreCutAtDifferentOnes) {
  for (int rank = 0; rank < 4; ++rank) {
    const std::int64_t late_ms = 1000L * rank;
    Script script = Script{}.status(Status::running).rank(rank, 4).set(log::key::origin_unix_ns, late_ms * ns_per_ms);
    script.wait(5000 - late_ms);
    for (int i = 0; i < 7000 + rank; ++i) {
      for (int extra = 0; extra < 2 * rank; ++extra) script.scope("extra", 0);
      script.scope("forward", i % 7 == 0 ? 110 : 20).scope("data", rank == 1 ? 31 : 1);
      script.scope("communication", rank == 1 ? 1 : 31).step();
    }
    append(rank, script.bytes());
  }
  const LiveView& view = first_view(460);
  EXPECT_TRUE(view.is_preview);
  ASSERT_EQ(view.slowest_ranks.size(), 4U);
  EXPECT_EQ(view.slowest_ranks[0].rank, 1);
  for (const analysis::RankWork& work : view.slowest_ranks) EXPECT_NEAR(work.excess_ms, work.rank == 1 ? 30 : 0, 1e-3);
  catch_up(460);
  EXPECT_EQ(screen_text_of(view), screen_without_preview(460));
}

TEST_F(Previewing, TimesEveryStepOnTheGpu) {
  Script script = Script{}.use_gpu().iter();
  for (int i = 0; i < long_run_steps; ++i)
    script.fetch().begin("forward").launch(20).end("forward").update().wait_for_gpu();
  append(0, interleaved_bytes(script));
  const LiveView& view = first_view();
  EXPECT_TRUE(view.is_preview);
  const analysis::Measured preview = required(view.measured);
  catch_up();
  EXPECT_NEAR(preview.phase(Phase::forward).mean_ms, 20, 1e-4);
  EXPECT_NEAR(preview.step_ms.max, required(view.measured).step_ms.max, 1e-4);
  EXPECT_NEAR(required(preview.throughput.samples_per_s), required(required(view.measured).throughput.samples_per_s),
              1e-6);
}

TEST_F(Previewing, MeasuresOnlyTheProcessAfterARestart) {
  Script failed = Script{}.status(Status::failed);
  append(0, add_paced_steps(failed, long_run_steps, 50).bytes());
  Script restart = Script{}.status(Status::running).set(log::key::origin_unix_ns, 3'010'000 * ns_per_ms);
  append(1, add_paced_steps(restart, 10).bytes());
  const LiveView& view = first_view(3011);
  EXPECT_TRUE(view.is_preview);
  EXPECT_EQ(view.status, Status::running);
  EXPECT_EQ(view.ranks, 1U);
  EXPECT_EQ(view.restarts, 1U);
  EXPECT_EQ(required(view.measured).steps, 10);
  catch_up(3011);
  EXPECT_EQ(view.step, 10U + long_run_steps);
}

TEST_F(Previewing, ShowsAStallWithoutItsStepOrAnEarlierStallsGpu) {
  const log::Stall early{.ms = 9000, .gpu = {.state = log::GpuPlace::State::behind, .phase = Phase::backward}};
  Script script = Script{}.status(Status::running).set(log::key::stall, log::stall_text(early));
  append(0, add_paced_steps(script, long_run_steps).begin("data").bytes());
  const LiveView& view = first_view(3020);
  EXPECT_THAT(output::top_line(view), testing::EndsWith("| rank 0 stalled: 20.0 s in data\n"));
}

TEST_F(Previewing, LeavesOutThePhasesThatSitesMayChange) {
  Script script;
  for (int i = 0; i < 2 * long_run_steps; ++i) {
    script.run_at({.line = 1, .function = "f", .callee = {}, .file = "f.py"}, 50).scope("forward", 50).step();
  }
  append(0, interleaved_bytes(script));
  const LiveView& view = first_view();
  EXPECT_THAT(output::top_line(view), testing::EndsWith("a step, forward 50%\n"));
  EXPECT_THAT(screen_text_of(view), testing::ContainsRegex("other +pending"));
  EXPECT_THAT(view.lines, IsEmpty());
}

TEST_F(Previewing, ReadsALogWholeIfItsLastStepIsFarFromItsEnd) {
  Script script;
  add_paced_steps(script, 100);
  for (int i = 0; i < 5 * long_run_steps; ++i) script.scope("idle", 1);
  append(0, script.bytes());
  const LiveView& view = first_view();
  EXPECT_FALSE(view.is_preview);
  EXPECT_EQ(view.step, 100U);
}

}  // namespace
}  // namespace stepwatch::test
