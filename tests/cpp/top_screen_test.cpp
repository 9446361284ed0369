#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "diagnose/causes/causes.hpp"
#include "output/top/panels.hpp"
#include "output/top/top.hpp"

namespace stepwatch::test {
namespace {

using analysis::LiveView;
using log::Phase;
using output::Capabilities;
using output::ScreenSize;
using testing::HasSubstr;
using testing::Not;

/// Eight ranks with a GPU each, of which rank 5 is slow.
LiveView straggling_view() {
  LiveView view;
  view.state = LiveView::State::following;
  view.ranks = 8;
  view.step = 12'480;
  view.samples = 3'194'880;
  view.wall_s = 3725;
  view.mfu = 0.31;

  analysis::Measured& measured = view.measured.emplace();
  measured.steps = 200;
  measured.seconds = 60;
  measured.step_ms.mean = 300;
  measured.step_ms.p99 = 412;
  measured.throughput.samples_per_s = 853.3;
  for (const auto& [phase, ms] : {std::pair{Phase::data, 15.0},
                                  {Phase::forward, 66},
                                  {Phase::backward, 123},
                                  {Phase::communication, 78},
                                  {Phase::optimizer, 15},
                                  {Phase::other, 3}}) {
    measured.phases[index_of(phase)] = {.seconds = ms / 5, .share = ms / 300, .mean_ms = ms};
  }
  view.history = {{.seconds = 20, .rate = 1150}, {.seconds = 3, .rate = 100}, {.seconds = 37, .rate = 750}};

  analysis::Finding& finding = view.findings.emplace_back();
  finding.cause = &analysis::causes::straggler;
  finding.headline = "The others wait for rank 5, in data: 28% of the time.";
  finding.evidence = "Rank 5 was last in 131 of 200 steps. Its loader sleeps rather than computes.";
  finding.advice = "Raise num_workers from 2, or check that host's storage.";
  finding.speedup = 1.39;

  for (const std::int64_t rank : {5, 2, 7, 0, 1, 3, 4, 6}) {
    const double excess_ms = rank == 5 ? 84 : 0;
    view.slowest_ranks.push_back({.rank = rank,
                                  .host = rank < 4 ? "node-a" : "node-b",
                                  .work_ms = 212 + excess_ms,
                                  .excess_ms = excess_ms,
                                  .phase = Phase::data});
    analysis::GpuReport& gpu = view.gpus.emplace_back();
    gpu.name = "NVIDIA H100";
    gpu.ranks = {std::ssize(view.gpus) - 1};
    gpu.utilization = gpu.ranks[0] == 5 ? 0.68 : 0.97;
    gpu.memory_used_bytes = 61.2 * (1U << 30U);
    gpu.memory_total_bytes = 80.0 * (1U << 30U);
    gpu.power_w = 540;
    gpu.temperature_c = 66;
  }
  return view;
}

LiveView stuck_view() {
  LiveView view = straggling_view();
  view.findings.clear();
  view.gpus.clear();
  for (const std::int64_t rank : {5, 0, 1, 2, 3, 4, 6, 7}) {
    view.stalls.push_back({.rank = rank,
                           .host = "node-a",
                           .step = 12'481,
                           .phase = rank == 5 ? Phase::data : Phase::communication,
                           .seconds = 42});
  }
  view.history.push_back({.seconds = 42, .rate = 0});
  return view;
}

std::vector<std::string> screen_lines(const LiveView& view, ScreenSize size, Capabilities capabilities) {
  return output::top_screen(view, {.run = "stepwatch-runs/llama", .keys = "q quits"}, size, capabilities);
}

/// After a newline, so that a snapshot can start on a line of its own.
std::string screen_text(const LiveView& view, ScreenSize size, Capabilities capabilities = {.colour = false}) {
  std::string text = "\n";
  for (const std::string& line : screen_lines(view, size, capabilities)) {
    text.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

TEST(TopScreen, ShowsEverythingOnALargeTerminal) {
  EXPECT_EQ(screen_text(straggling_view(), {.columns = 100, .rows = 36}), R"(
running · step 12,480 · 8 ranks · 1:02:05                                       stepwatch-runs/llama

Verdict   The others wait for rank 5, in data: 28% of the time. (straggler)
Why       Rank 5 was last in 131 of 200 steps. Its loader sleeps rather than computes.
Next      Raise num_workers from 2, or check that host's storage. Expect about 1.4x.

Speed     853 samples/s   MFU 31%   300 ms a step   p99 412 ms
          ██████████████████████████                                                       1,150
          ██████████████████████████▆    ▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅
          ███████████████████████████   ▁█████████████████████████████████████████████████
          ███████████████████████████▃▃▃██████████████████████████████████████████████████ 0

Phases    data            15.0 ms  5.0%  ███
          forward         66.0 ms   22%  █████████████
          backward         123 ms   41%  ████████████████████████▎
          communication   78.0 ms   26%  ███████████████▍
          optimizer       15.0 ms  5.0%  ███
          other           3.00 ms  1.0%  ▋

Slowest   rank 5  node-b   296 ms of work  +84.0 ms, most in data
          rank 2  node-a   212 ms of work
          rank 7  node-b   212 ms of work
          rank 0  node-a   212 ms of work
          rank 1  node-a   212 ms of work

GPUs      rank 0   97% █████████▊  61.2/80 GiB  540 W  66 C  NVIDIA H100
          rank 1   97% █████████▊  61.2/80 GiB  540 W  66 C  NVIDIA H100
          rank 2   97% █████████▊  61.2/80 GiB  540 W  66 C  NVIDIA H100
          rank 3   97% █████████▊  61.2/80 GiB  540 W  66 C  NVIDIA H100
          rank 4   97% █████████▊  61.2/80 GiB  540 W  66 C  NVIDIA H100
          rank 5   68% ██████▊     61.2/80 GiB  540 W  66 C  NVIDIA H100
          rank 6   97% █████████▊  61.2/80 GiB  540 W  66 C  NVIDIA H100
          rank 7   97% █████████▊  61.2/80 GiB  540 W  66 C  NVIDIA H100

So far    3,194,880 samples
Window: last 200 steps, 60.0 s                                                               q quits
)");
}

TEST(TopScreen, KeepsEveryPanelOnAUsualTerminal) {
  EXPECT_EQ(screen_text(straggling_view(), {.columns = 80, .rows = 24}), R"(
running · step 12,480 · 8 ranks · 1:02:05                   stepwatch-runs/llama

Verdict   The others wait for rank 5, in data: 28% of the time. (straggler)
Why       Rank 5 was last in 131 of 200 steps. Its loader sleeps rather than
          computes.
Next      Raise num_workers from 2, or check that host's storage. Expect about
          1.4x.

Speed     853 samples/s   MFU 31%   300 ms a step   p99 412 ms
          ████████████████████▁▁▁▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅ 1,150

Phases    data            15.0 ms  5.0%  ██
          forward         66.0 ms   22%  ████████▋
          backward         123 ms   41%  ████████████████
          communication   78.0 ms   26%  ██████████▏
          optimizer       15.0 ms  5.0%  ██

Slowest   rank 5  node-b   296 ms of work  +84.0 ms, most in data

GPUs      rank 5   68% ██████▊     61.2/80 GiB  540 W  66 C  NVIDIA H100
          and 7 more, 97% busy on average

So far    3,194,880 samples
Window: last 200 steps, 60.0 s                                           q quits
)");
}

TEST(TopScreen, KeepsWhatMattersOnASmallOne) {
  EXPECT_EQ(screen_text(straggling_view(), {.columns = 44, .rows = 10}), R"(
running · step 12,480 · 8 ranks · 1:02:05
The others wait for rank 5, in data: 28% of
the time. (straggler)
853 samples/s   MFU 31%   300 ms a step
███████████▃▁▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅ 1,150
backward         123 ms   41%  █████▍
communication   78.0 ms   26%  ███▍
rank 5   296 ms of work  +84.0 ms
rank 5   68%   61.2/80 GiB  540 W  66 C
Window: last 200 steps, 60.0 s       q quits
)");
  EXPECT_EQ(screen_text(straggling_view(), {.columns = 20, .rows = 3}), R"(
running        llama
The others wait for…
853 samples/s
)");
}

TEST(TopScreen, PutsStallsFirstAndNeedsNoUnicode) {
  EXPECT_EQ(screen_text(stuck_view(), {.columns = 72, .rows = 20}, {.colour = false, .unicode = false}), R"(
running - step 12,480 - 8 ranks - 1:02:05           stepwatch-runs/llama

Stalled   rank 5  node-a  42.0 s in data, step 12,481
          rank 0  node-a  42.0 s in communication, step 12,481
          rank 1  node-a  42.0 s in communication, step 12,481
          and 5 more, in communication

Verdict   Nothing found in the steps before the stall.

Speed     853 samples/s   MFU 31%   300 ms a step   p99 412 ms
          ##########__:::::::::::::::::::_____________________ 1,150

Phases    data            15.0 ms  5.0%  ##
          forward         66.0 ms   22%  #######
          backward         123 ms   41%  #############
          communication   78.0 ms   26%  ########

Slowest   rank 5  node-b   296 ms of work  +84.0 ms, most in data
So far    3,194,880 samples
Window: last 200 steps, 60.0 s                                   q quits
)");
}

TEST(TopScreen, FitsAnySize) {
  LiveView view = straggling_view();
  view.stalls = stuck_view().stalls;
  view.stalls[0].host = view.slowest_ranks[0].host = "計算機の名前はとても長いのです";
  for (const std::size_t columns : {0U, 1U, 2U, 9U, 30U, 49U, 50U, 70U, 300U}) {
    for (const std::size_t rows : {0U, 1U, 2U, 5U, 13U, 90U}) {
      const auto lines = screen_lines(view, {.columns = columns, .rows = rows}, {.colour = false});
      EXPECT_EQ(lines.size(), rows);
      for (const std::string& line : lines) EXPECT_LE(output::columns_of({{.text = line}}), columns) << line;
    }
  }
}

TEST(TopScreen, KeepsUsersTextFromActingOnTheTerminal) {
  LiveView view = straggling_view();
  view.stalls = stuck_view().stalls;
  const std::string hostile = "a\x1b[2J\r\xc2\x9b\xff\a";
  view.slowest_ranks[0].host = view.stalls[0].host = view.gpus[5].name = view.findings[0].advice = hostile;
  std::string text;
  for (const std::string& line :
       output::top_screen(view, {.run = hostile, .keys = ""}, {.columns = 120, .rows = 60}, {.colour = false})) {
    text += line;
  }
  EXPECT_THAT(text, HasSubstr(R"(a\x1b[2J\x0d\xc2\x9b\xff\x07)"));
  EXPECT_EQ(text.find_first_of("\x1b\r\n\x9b\xff\a"), std::string::npos);
}

TEST(TopScreen, UsesColourOnlyIfItMay) {
  EXPECT_THAT(screen_text(stuck_view(), {}, {.colour = true}), HasSubstr("\x1b[1;31m42.0 s in data"));
  EXPECT_THAT(screen_text(stuck_view(), {}, {.colour = false}), Not(HasSubstr("\x1b")));
}

TEST(TopScreen, SaysWhatStateTheRunIsIn) {
  LiveView view;
  view.read_share = 0.4;
  EXPECT_THAT(screen_text(view, {}), HasSubstr("Counting the steps so far: 40%"));
  view.state = LiveView::State::waiting;
  EXPECT_THAT(screen_text(view, {}), HasSubstr("No process has begun to record."));
  view = straggling_view();
  view.status = log::Status::killed;
  EXPECT_THAT(screen_text(view, {}),
              testing::AllOf(HasSubstr("killed · step 12,480"), HasSubstr("The job has ended.")));
  view.state = LiveView::State::deleted;
  EXPECT_THAT(screen_text(view, {}), testing::AllOf(HasSubstr("853 samples/s"), HasSubstr("The run was deleted.")));
}

TEST(TopLine, HasTheSameFiguresOnOneLine) {
  EXPECT_EQ(output::top_line(straggling_view()),
            "1:02:05 running, 8 ranks, step 12,480 | straggler | last 200 steps, 60.0 s: 853 samples/s, MFU 31%, "
            "300 ms a step, data 5.0%, forward 22%, backward 41%, communication 26%, optimizer 5.0%, slowest rank 5, "
            "GPU 93%\n");
  EXPECT_THAT(
      output::top_line(stuck_view()),
      testing::AllOf(HasSubstr("| rank 5 stalled: 42.0 s in data, step 12,481 |"), HasSubstr("5 more stalled")));
}

TEST(Sparkline, GivesAPauseTheWidthOfItsTime) {
  const std::vector<analysis::Pace> history{
      {.seconds = 2, .rate = 80}, {.seconds = 3, .rate = 0}, {.seconds = 0.5, .rate = 80}, {.seconds = 0.5, .rate = 0}};
  const output::top::Sparkline line = output::top::sparkline(history, 6, 1);
  EXPECT_THAT(line.rows, testing::ElementsAre("██▁▁▁▄"));
  EXPECT_EQ(line.top, 80);
}

}  // namespace
}  // namespace stepwatch::test
