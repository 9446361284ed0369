#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "compare/compared_run.hpp"
#include "output/top/top.hpp"
#include "runs/thinning.hpp"
#include "script.hpp"
#include "session/detail/schedule.hpp"
#include "session/detail/trace.hpp"
#include "session/detail/trace_builder.hpp"

namespace stepwatch::test {
namespace {

using log::Kind;
using log::Phase;
using testing::ElementsAre;

log::Site model_line(std::int64_t line, const std::string& operation = "") {
  return {.line = line, .function = "forward", .callee = operation, .file = "model.py"};
}

log::TraceEntry entry_at(Script& script, std::int64_t line, Phase phase, std::int64_t ms) {
  return {.site = script.number_of(model_line(line, "linear")),
          .phase = phase,
          .pass = phase == Phase::backward ? log::Pass::backward : log::Pass::forward,
          .cost = {.calls = phase == Phase::backward ? 0 : 2, .ns = ms * ns_per_ms}};
}

/// A step whose backward pass spends that long on lines 1 and 2, with as much again as `added_ms` if it is traced.
void step_on_two_lines(Script& script, std::int64_t first_ms, std::int64_t second_ms,
                       std::optional<std::int64_t> added_ms = std::nullopt) {
  if (added_ms) {
    script.trace({entry_at(script, 1, Phase::forward, 2), entry_at(script, 1, Phase::backward, first_ms),
                  entry_at(script, 2, Phase::backward, second_ms)},
                 *added_ms);
  }
  script.fetch().forward().emit(Kind::backward_begin).wait(first_ms + second_ms + added_ms.value_or(0));
  script.emit(Kind::backward_end).update();
}

std::optional<std::int64_t> traced_every_tenth(int step, std::int64_t added_ms = 0) {
  return step % 10 == 7 ? std::optional{added_ms} : std::nullopt;
}

TEST(Lines, ShareOutTheirPhaseWithoutWhatTracingAdded) {
  Script script;
  for (int step = 1; step <= 30; ++step) step_on_two_lines(script, 10, 30, traced_every_tenth(step, 25));
  const analysis::Report report = report_of({script});
  ASSERT_EQ(report.lines.size(), 2);
  EXPECT_EQ(report.lines[0].where, "model.py:2 in forward");
  EXPECT_NEAR(report.lines[0].ms, 30, 1e-3);
  EXPECT_NEAR(report.lines[1].ms, 12, 1e-3);
  EXPECT_EQ(report.lines[1].calls, 2);
  EXPECT_THAT(report.detail.value_or(analysis::Detail{}).steps, ElementsAre(7, 17, 27));
  EXPECT_DOUBLE_EQ(report.detail.value_or(analysis::Detail{}).added_s, 0.075);
}

TEST(TracedSteps, AreInNoPercentileFindingOrComparisonButTheirTimeIsTheRuns) {
  Script script;
  for (int step = 1; step <= 30; ++step) {
    const bool is_traced = step % 10 == 7;
    if (is_traced) script.trace({}, 100);
    script.fetch().forward().backward().emit(Kind::update_begin).wait(is_traced ? 101 : 1).emit(Kind::update_end);
  }
  const analysis::Report report = report_of({script});
  EXPECT_EQ(report.verdict(), "healthy");
  EXPECT_NEAR(report.figures.measured.value_or(analysis::Measured{}).step_ms.max, 8, 1e-6);
  EXPECT_NEAR(report.figures.measured.value_or(analysis::Measured{}).step_ms.mean, 18, 1e-6);
  EXPECT_NEAR(analysis::to_compare("run", job_of({script})).per_step.seconds, 0.008, 1e-6);
}

TEST(TracedSteps, KeepAStallThatTracingCannotExplain) {
  Script script;
  script.train(6).trace({}, 1).wait(5000).train(24);
  EXPECT_NEAR(report_of({script}).slowest_steps.at(0).excess_s, 5, 0.01);
}

TEST(Lines, OfRareWorkComeFromTheSamplesEvenIfATraceFellOnIt) {
  Script script;
  for (int step = 1; step <= 40; ++step) {
    const bool is_rare = step % 10 == 0;
    if (step == 7 || step == 13) script.trace({entry_at(script, 1, Phase::forward, 10)});
    if (step == 20) script.trace({entry_at(script, 1, Phase::forward, 10), entry_at(script, 2, Phase::forward, 100)});
    script.fetch().emit(Kind::forward_begin, learning).run_at(model_line(1), 10);
    if (is_rare) script.run_at(model_line(2), 100);
    script.emit(Kind::forward_end).backward().update();
  }
  const analysis::Report report = report_of({script});
  ASSERT_EQ(report.lines.size(), 2);
  for (const analysis::Line& line : report.lines) EXPECT_NEAR(line.ms, 10, 0.1) << line.where;
}

TEST(Lines, OfAWorkerShareOutOnlyTheWaitForIt) {
  using State = log::StackSample::State;
  Script script;
  for (int step = 1; step <= 20; ++step) {
    script.emit(Kind::fetch_begin, training_set).sample(model_line(1), 8, {.state = State::awaits_worker});
    script.sample(model_line(2), 8, {.origin = log::Origin::worker}).wait(8).emit(Kind::fetch_end);
    script.sample(model_line(3), 24, {.origin = log::Origin::worker, .state = State::asleep});
    script.emit(Kind::forward_begin, learning).wait(24).emit(Kind::forward_end).backward().update();
  }
  const analysis::Report report = report_of({script});
  ASSERT_EQ(report.lines.size(), 2);
  EXPECT_EQ(report.lines[0].origin, log::Origin::worker);
  EXPECT_NEAR(report.lines[0].ms_in(Phase::data), 6, 1e-3);
  EXPECT_NEAR(report.lines[0].asleep_ms.value_or(0), 6, 1e-3);
  EXPECT_NEAR(report.lines[1].ms_in(Phase::data), 2, 1e-3);
}

TEST(Lines, SayWhichOneADriftInBackwardIsIn) {
  Script script;
  for (int step = 1; step <= 60; ++step) step_on_two_lines(script, 5 + step, 60, traced_every_tenth(step));
  const analysis::Report report = report_of({script});
  ASSERT_EQ(report.verdict(), "drift");
  EXPECT_EQ(report.findings[0].where, "model.py:1 in forward");
}

/// Its ranks wait for each other after each step.
analysis::Job job_with_a_slow_rank(std::int64_t first_ms, std::int64_t second_ms) {
  std::vector<Script> ranks(2);
  for (int step = 1; step <= 30; ++step) {
    step_on_two_lines(ranks[0].rank(0, 2).scope("communication", first_ms + second_ms - 40), 10, 30,
                      traced_every_tenth(step));
    step_on_two_lines(ranks[1].rank(1, 2), first_ms, second_ms, traced_every_tenth(step));
  }
  return job_of(ranks);
}

TEST(Lines, SayWhereAStragglerDiffersEvenInAThinnedLog) {
  analysis::Job job = job_with_a_slow_rank(40, 30);
  analysis::thin_sites(job.ranks[1].processes[0].timeline);
  EXPECT_EQ(analysis::analyse(job).findings.at(0).where, "model.py:1 in forward");
}

TEST(Lines, AThinnedLogKeepsItsCostlySitesAndItsLatestWholeTraces) {
  Script job;
  const auto site = [&job](std::int64_t line) {
    return job.number_of({.line = line, .function = "forward", .callee = {}, .file = "model.py"});
  };
  const std::vector<log::TraceEntry> entries{{.site = site(1), .phase = log::Phase::forward, .cost = {.ns = 1'995'000}},
                                             {.site = site(2), .phase = log::Phase::forward, .cost = {.ns = 5000}}};
  for (int step = 0; step < 12; ++step) job.trace(step < 11 ? entries : std::vector<log::TraceEntry>{}, 1).train(1);
  job.run_at({.line = 3, .function = "log", .callee = {}, .file = "train.py"}, 5).train(1);
  const std::string bytes = job.bytes();
  log::Contents contents;
  log::index_file(bytes, contents);

  analysis::thin_traces(contents.properties);
  analysis::Timeline timeline = analysis::build_timeline(contents, log::Status::finished);
  analysis::thin_sites(timeline);
  ASSERT_EQ(timeline.properties.traces.size(), 12U);
  for (const auto& [number, trace] : timeline.properties.traces) {
    EXPECT_EQ(trace.entries.size(), number == 9 || number == 10 ? 2U : 0U) << number;
    EXPECT_EQ(trace.added_ns, ns_per_ms);
  }
  const auto at_line = [](std::int64_t line) {
    return testing::Pair(testing::_, testing::Field(&log::Site::line, line));
  };
  EXPECT_THAT(timeline.properties.sites, testing::ElementsAre(at_line(1), at_line(3)));
}

TEST(Lines, AreNotBlamedForADeviceThatSlowsThemAll) {
  const analysis::Report report = analysis::analyse(job_with_a_slow_rank(20, 60));
  ASSERT_EQ(report.verdict(), "straggler");
  EXPECT_EQ(report.findings[0].where, std::nullopt);
}

TEST(Lines, OfTheSameTextAreComparedByTheirPlaces) {
  const auto lines = [](double first_ms, double second_ms) {
    std::vector<analysis::Line> both(2);
    both[0].where = "a.py:1 in forward";
    both[1].where = "a.py:2 in forward";
    for (analysis::Line& line : both) line.source = "return self.net(x)";
    std::tie(both[0].ms, both[1].ms) = std::pair{first_ms, second_ms};
    return both;
  };
  EXPECT_EQ(analysis::line_changes(lines(10, 1), lines(10, 5)).at(0).line.where, "a.py:2 in forward");
}

TEST(Lines, AreOnTopsScreen) {
  Script script;
  for (int step = 1; step <= 30; ++step) step_on_two_lines(script, 10, 30, traced_every_tenth(step));
  analysis::LiveView view;
  view.state = analysis::LiveView::State::following;
  view.lines = report_of({script}).lines;
  EXPECT_THAT(output::top_screen(view, {}, {}, {}),
              testing::Contains(testing::HasSubstr("68%  model.py:2 in forward")));
}

TEST(TraceOnAGpu, GivesTimeToTheLineThatLaunchedAndTellsWhichOneWaited) {
  session::Trace trace;
  const auto add_segment = [&trace](std::uint32_t call, std::int64_t end_us) {
    session::Trace::Segment& segment = trace.segments.emplace_back();
    segment.end_ns = 1000 * end_us;
    segment.visited = trace.visit({.call = call}) & 0xFFU;
    segment.is_marked = 1;
  };
  add_segment(1, 0);
  add_segment(2, 10);    // It launches 5 ms of work,
  add_segment(3, 1000);  // which hides this Python,
  add_segment(4, 5020);  // and this waits for it.
  add_segment(5, 7020);
  const std::vector<log::Cost> costs =
      session::costs_of(trace, std::vector<std::int64_t>{0, 5'010'000, 5'010'000, 5'020'000, 7'020'000});
  const auto column = [&costs](std::int64_t log::Cost::* member) {
    std::vector<std::int64_t> microseconds;
    microseconds.reserve(costs.size());
    for (const log::Cost& cost : costs) microseconds.push_back(cost.*member / 1000);
    return microseconds;
  };
  EXPECT_THAT(column(&log::Cost::ns), ElementsAre(0, 5010, 0, 10, 2000));
  EXPECT_THAT(column(&log::Cost::gpu_ns), ElementsAre(0, 5000, 0, 0, 0));
  EXPECT_THAT(column(&log::Cost::blocked_ns), ElementsAre(0, 0, 0, 4010, 0));
}

/// The steps that it traces, and what that costs in all, if each has so many updates and tracing it adds so much.
std::pair<std::vector<int>, double> follow_schedule(int steps, int updates, double step_s, double added_s) {
  session::TraceSchedule schedule;
  std::vector<int> traced;
  std::int64_t spent_ns = 0;
  for (int step = 1; step <= steps; ++step) {
    schedule.note_batch();
    for (int update = 1; update <= updates; ++update) {
      if (!schedule.note_update(static_cast<std::uint64_t>(update)) || !schedule.is_due()) continue;
      EXPECT_EQ(update, updates);
      const std::int64_t allowed_ns = schedule.take_turn(std::llround(1e9 * step_s * step));
      if (allowed_ns == 0) continue;
      const std::int64_t added_ns = std::min<std::int64_t>(allowed_ns, std::llround(1e9 * added_s));
      schedule.note_cost(added_ns, added_ns == allowed_ns);
      spent_ns += added_ns;
      traced.push_back(step + 1);
    }
  }
  return {traced, to_seconds(spent_ns)};
}

TEST(TraceSchedule, GoesByStepsHoweverManyUpdatesTheyHave) {
  for (const int updates : {1, 3})
    EXPECT_THAT(follow_schedule(50, updates, 0.1, 0.001).first, ElementsAre(7, 12, 19, 32, 49));
}

TEST(TraceSchedule, KeepsToItsBudgetAndStillReachesTheEndOfALongRun) {
  for (const double added_s : {0.001, 0.05, 0.5}) {
    for (const int steps : {30, 1000, 100'000}) {
      const auto [traced, spent_s] = follow_schedule(steps, 1, 0.1, added_s);
      EXPECT_LE(spent_s, std::max(0.2, 0.01 * 0.1 * steps));
      EXPECT_TRUE(steps < 100'000 || traced.back() > steps / 2);
    }
  }
}

TEST(TraceBuilder, GivesUpOnMuchPythonButNotOnLosingItsCore) {
  session::TraceBuilder builder{1000 * ns_per_ms};
  builder.enter();
  std::this_thread::sleep_for(std::chrono::milliseconds{20});
  builder.leave();
  EXPECT_FALSE(builder.is_wasting());
  for (int event = 0; event < 10'000'000 && !builder.is_wasting(); ++event) {
    builder.enter();
    builder.leave();
  }
  EXPECT_TRUE(builder.is_wasting());
  builder.note_progress();
  EXPECT_FALSE(builder.is_wasting());
}

}  // namespace
}  // namespace stepwatch::test
