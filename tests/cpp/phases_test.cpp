// From raw events to phases and scopes. script.hpp says how long each call takes.
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "script.hpp"
#include "step_phases.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using analysis::Timeline;
using log::Kind;
using log::Status;
using testing::IsEmpty;

/// As "name count total_ms (children)".
std::string tree_text(const std::vector<analysis::ScopeNode>& nodes) {
  std::string text;
  for (const analysis::ScopeNode& node : nodes) {
    if (!text.empty()) text += ", ";
    text += node.name + " " + std::to_string(node.count) + "x " + std::to_string(std::llround(1e3 * node.seconds()));
    if (!node.children.empty()) text += " (" + tree_text(node.children) + ")";
  }
  return text;
}

TEST(Phases, GoToTheInnermostSpan) {
  Script script;
  script.begin("backward").wait(1).scope("communication", 10).begin("mine").wait(2).scope("compile", 5);
  script.end("mine").end("backward").scope("mine", 4).step();
  EXPECT_EQ(phases(script, 0), (Phases{{"backward", 3}, {"communication", 10}, {"compile", 5}, {"other", 4}}));
}

TEST(Phases, AreSplitWhereASpanCrossesTheEndOfAStep) {
  const Script script = Script{}.begin("forward").wait(3).step().wait(5).end("forward").wait(1).step();
  EXPECT_EQ(phases(script, 0), (Phases{{"forward", 3}}));
  EXPECT_EQ(phases(script, 1), (Phases{{"forward", 5}, {"other", 1}}));
}

TEST(Phases, CountAGcPauseOnAnyThread) {
  const Script script = Script{}.train(2).on_stream(0, 13).emit(Kind::gc_pause, 3 * ns_per_ms);
  EXPECT_EQ(phases(script, 0), plain_step());
  EXPECT_EQ(phases(script, 1), plain_step({{"forward", -1}, {"backward", -2}, {"gc", 3}}));
}

TEST(Phases, DoNotStayOpenAcrossLostEvents) {
  const Script script = Script{}.begin("forward").wait(2).emit(Kind::gap).wait(50).step();
  EXPECT_EQ(phases(script, 0), (Phases{{"forward", 2}, {"other", 50}}));
  EXPECT_TRUE(script.timeline().has_gaps);
}

/// Any events in any order, on three threads.
Script random_script(unsigned seed) {
  std::mt19937_64 random{seed};
  Script script;
  for (std::uint64_t stream = 0; stream < 3; ++stream) {
    script.on_stream(stream, 0);
    for (int i = 0; i < 200; ++i) {
      const Kind kind{static_cast<std::uint8_t>(random() % (random() % 2 == 0 ? 15 : 33))};
      if (kind == Kind::step && seed % 2 == 0) continue;  // Half of the scripts leave the steps to detection.
      const std::uint64_t value = random() % (random() % 2 == 0 ? 2 : 12);
      script.wait(static_cast<std::int64_t>(random() % 4));
      script.emit(kind, kind == Kind::gc_pause ? value * ns_per_ms : value);
    }
  }
  return script.status(seed % 3 == 0 ? Status::killed : Status::finished);
}

TEST(Phases, TileEveryStepWhateverTheEvents) {
  std::size_t steps = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    const Timeline timeline = random_script(seed).timeline();
    steps += timeline.steps.size();
    for (std::size_t i = 0; i < timeline.steps.size(); ++i) {
      const auto& phase_s = timeline.steps[i].phase_s;
      ASSERT_GE(std::ranges::min(phase_s), 0) << "seed " << seed;
      ASSERT_NEAR(std::accumulate(phase_s.begin(), phase_s.end(), 0.0), to_seconds(timeline.duration_ns(i)), 1e-6)
          << "seed " << seed << ", step " << i;
    }
  }
  EXPECT_GT(steps, 1000U);
}

TEST(Scopes, FormATreeWithTheLongestFirst) {
  Script script;
  script.scope("log", 1).begin("augment").scope("crop", 2).scope("flip", 3).scope("crop", 5).end("augment");
  const Timeline timeline = script.scope("crop", 4).train(1).timeline();
  EXPECT_EQ(tree_text(timeline.scopes.main), "augment 1x 10 (crop 2x 7, flip 1x 3), crop 1x 4, log 1x 1");
  EXPECT_EQ(timeline.scopes.main.at(0).children.at(0).max_ns, 5 * ns_per_ms);
}

TEST(Scopes, SumToCenturiesOverManyRanks) {
  constexpr std::int64_t year_s = std::int64_t{365} * 86'400;
  std::vector<Script> ranks(400, Script{}.scope("wait", 1000 * year_s).step());
  for (int rank = 0; Script& script : ranks) script.rank(rank++, 400);
  EXPECT_DOUBLE_EQ(report_of(ranks).scopes.main.at(0).seconds(), 400.0 * year_s);
}

TEST(Scopes, MayEndOutOfOrderTwiceOrNever) {
  Script script;
  script.begin("a").wait(1).begin("b").wait(2).end("a").wait(4).end("b").end("b").begin("c").wait(9);
  EXPECT_EQ(tree_text(script.timeline().scopes.main), "c 1x 9, a 1x 3 (b 1x 6)");
}

TEST(Scopes, AndPhasesOfOtherThreadsAreATrackOfTheirOwn) {
  Script script;
  script.train(2).on_stream(2, 3).begin("upload").scope("checkpoint", 10).wait(2).end("upload");
  EXPECT_EQ(tree_text(script.timeline().scopes.background), "upload 1x 12 (checkpoint 1x 10)");
  EXPECT_THAT(script.timeline().scopes.main, IsEmpty());
  EXPECT_EQ(phases(script, 1), plain_step());
}

TEST(Scopes, OfTimersOverlapFreelyAndMayEndOnAnotherThreadOrNever) {
  Script script;
  script.start_timer("a").wait(1).start_timer("b").wait(2).stop_timer("a").wait(4).stop_timer("b").start_timer(
      "handed over");
  script.on_stream(0, 27).stop_timer("handed over").stop_timer("stray").start_timer("a").wait(10);
  EXPECT_EQ(tree_text(script.timeline().scopes.timers), "handed over 1x 20, a 2x 13, b 1x 6");
  EXPECT_THAT(script.timeline().scopes.main, IsEmpty());
}

}  // namespace
}  // namespace stepwatch::test
