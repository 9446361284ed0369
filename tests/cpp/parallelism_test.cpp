// Layouts, collectives and pipelines, on generated logs and traces.
#include <gmock/gmock.h>

#include <numeric>

#include "import/parser.hpp"
#include "jobs.hpp"
#include "script.hpp"
#include "support.hpp"
#include "trace_text.hpp"

namespace stepwatch::test {
namespace {

using log::CollectiveKind;
using log::MicroBatch;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

using RankList = std::vector<std::int64_t>;

Script& in_group(Script& script, int number, std::string_view description, const RankList& ranks) {
  return script.set("group." + std::to_string(number), log::group_text({}, description, "gloo", ranks));
}

Script& enter(Script& script, CollectiveKind kind, std::uint16_t group, std::uint64_t bytes = 1024) {
  return script.emit(log::Kind::collective, log::Collective{.kind = kind, .group = group, .bytes = bytes}.value());
}

/// Replicas of a pipeline of two stages, each of which makes all its forwards and then its backwards. A backward pass
/// takes twice as long as its forward.
struct Pipelines {
  std::vector<int> forward_ms{10, 10};  ///< Of each rank.
  int micro_batches = 4;
  int network_ms = 0;

  struct Pass {
    const char* phase;
    int begin_ms;
    int end_ms;
  };

  /// Those of one rank in a step, and when the rank's pipeline is done.
  [[nodiscard]] std::pair<std::vector<Pass>, int> passes_of(std::size_t rank) const {
    std::array<std::vector<Pass>, 2> passes;
    std::array<int, 2> now_ms{};
    for (const bool is_forward : {true, false}) {
      for (int i = 0; i < micro_batches; ++i) {
        int ready_ms = 0;
        for (const std::size_t stage : {is_forward ? 0U : 1U, is_forward ? 1U : 0U}) {
          const int begin_ms = std::max(now_ms[stage], ready_ms);
          ready_ms = now_ms[stage] = begin_ms + ((is_forward ? 1 : 2) * forward_ms[(rank / 2 * 2) + stage]);
          passes[stage].push_back(
              {.phase = is_forward ? "forward" : "backward", .begin_ms = begin_ms, .end_ms = ready_ms});
        }
      }
    }
    return {passes[rank % 2], now_ms[0]};
  }

  [[nodiscard]] int step_ms() const {
    int longest_ms = 0;
    for (std::size_t rank = 0; rank < forward_ms.size(); ++rank)
      longest_ms = std::max(longest_ms, passes_of(rank).second);
    return longest_ms + network_ms;
  }

  [[nodiscard]] static RankList pipeline_of(std::size_t rank) {
    const auto first = static_cast<std::int64_t>(rank / 2 * 2);
    return {first, first + 1};
  }

  [[nodiscard]] std::vector<Script> scripts(int steps = 12) const {
    std::vector<Script> all(forward_ms.size());
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      Script& script = all[rank].rank(static_cast<std::int64_t>(rank), std::ssize(all));
      in_group(script, 1, "PIPELINE_MODEL_PARALLEL_GROUP", pipeline_of(rank)).scope("other", 0);
      for (int step = 0; step < steps; ++step) {
        int now_ms = 0;
        for (const auto& [phase, begin_ms, end_ms] : passes_of(rank).first) {
          const auto pass =
              std::string_view{phase} == "forward" ? MicroBatch::Pass::forward : MicroBatch::Pass::backward;
          enter(script, CollectiveKind::recv, 1).scope("communication", begin_ms - std::exchange(now_ms, end_ms));
          script.emit(log::Kind::micro_batch,
                      MicroBatch{.pass = pass, .stage = static_cast<std::uint16_t>(rank % 2)}.value());
          script.scope(phase, end_ms - begin_ms);
        }
        script.scope("communication", step_ms() - now_ms).step({.samples = 8});
      }
    }
    return all;
  }
  [[nodiscard]] analysis::Report report() const { return report_of(scripts()); }

  [[nodiscard]] analysis::Report imported() const {
    std::vector<analysis::Timeline> timelines;
    for (std::size_t rank = 0; rank < forward_ms.size(); ++rank) {
      TraceText trace;
      for (int step = 0; step < 6; ++step) {
        trace.step(step, step_ms());
        int now_ms = 0;
        for (const auto& [phase, begin_ms, end_ms] : passes_of(rank).first) {
          trace.annotation("communication", std::exchange(now_ms, end_ms), begin_ms)
              .annotation(phase, begin_ms, end_ms);
        }
        trace.annotation("communication", now_ms, step_ms());
      }
      nlohmann::json top;
      top["distributedInfo"]["pg_config"] = {{{"pg_desc", "mesh_pp"}, {"ranks", pipeline_of(rank)}}};
      const std::array cycles{importer::cycle_of(importer::parse_trace(trace.text(top)))};
      const std::string file = importer::log_of(cycles, static_cast<std::int64_t>(rank), std::ssize(forward_ms));
      log::Contents contents;
      log::index_file(file, contents);
      timelines.push_back(analysis::build_timeline(contents, log::Status::finished));
    }
    return analysis::analyse(analysis::assemble_job(std::move(timelines), {}));
  }
};

double gain_of(const Pipelines& before, const Pipelines& after) {
  return static_cast<double>(before.step_ms()) / after.step_ms();
}

TEST(ProcessGroup, KeepsItsRanksInOrderAndInLittleText) {
  RankList many(10'000);
  std::iota(many.begin(), many.end(), 0);
  for (const RankList& ranks : {many, RankList{3, 7, 11, 12, 2}}) {
    const std::string text = log::group_text("tensor", "a\nb", "nccl", ranks);
    EXPECT_LT(text.size(), 50);
    EXPECT_EQ(log::parse_group(text).value_or(log::ProcessGroup{}).ranks(), ranks);
  }
  EXPECT_FALSE(log::parse_group("\n\n\n0 1 4000000000\n"));
}

TEST(Pipeline, CountsEachBatchOnceAndMeasuresItsBubble) {
  const analysis::Report report = Pipelines{.forward_ms = {10, 10, 10, 10}}.report();
  EXPECT_EQ(report.figures.samples, 2 * 12 * 8);
  const auto& [layout, collectives, pipeline, balanced_speedup] = report.parallelism;
  EXPECT_EQ(layout.value_or(analysis::Layout{}).data, 2);
  EXPECT_NEAR(pipeline.value_or(analysis::PipelineFigures{}).bubble_share, 0.2, 1e-6);
  EXPECT_THAT(balanced_speedup, Optional(DoubleNear(1, 1e-6)));
  EXPECT_EQ(report.verdict(), "healthy");
}

TEST(Pipeline, ItsBubbleComesWithTheMicroBatchesThatShrinkIt) {
  const Pipelines one{.forward_ms = {40, 40}, .micro_batches = 1, .network_ms = 20};
  const analysis::Report report = one.report();
  ASSERT_THAT(causes_of(report), ElementsAre("pipeline_bubble"));
  EXPECT_THAT(report.findings[0].advice, HasSubstr("from 1 to 4, with 2 samples in each"));
  EXPECT_THAT(report.findings[0].speedup, Optional(DoubleNear(gain_of(one, {.network_ms = 20}), 1e-4)));
}

TEST(Pipeline, IsNotToldToSplitMicroBatchesThatAreMostlyOverhead) {
  std::vector<Script> ranks = Pipelines{.micro_batches = 1}.scripts();
  for (Script& rank : ranks) rank.set(log::key::graph_nodes, 1000);
  const analysis::Finding finding = report_of(ranks).findings.at(0);
  EXPECT_THAT(finding.advice, HasSubstr("makes the batch 4 times as large"));
  EXPECT_THAT(finding.speedup, Optional(DoubleNear(4 * gain_of({.micro_batches = 1}, {}), 1e-4)));
}

TEST(Pipeline, OnlyTheWaitBeyondItsBubbleIsTheNetworks) {
  const analysis::Report report = Pipelines{.network_ms = 150}.report();
  ASSERT_THAT(causes_of(report), ElementsAre("communication"));
  EXPECT_NEAR(report.findings[0].lost_share, 0.5, 1e-4);
  EXPECT_THAT(report.findings[0].advice, HasSubstr("neighbouring stages"));
}

TEST(Pipeline, WithoutAReplayTheNetworkIsNotBlamed) {
  std::vector<Script> ranks(2);
  for (std::int64_t rank = 0; Script& script : ranks) {
    in_group(script.rank(rank++, 2), 1, "mesh_pp", {0, 1});
    for (int step = 0; step < 10; ++step) script.scope("forward", 5).scope("communication", 5).step();
  }
  const analysis::Report report = report_of(ranks);
  EXPECT_EQ(report.verdict(), "healthy");
  EXPECT_THAT(report.notes, testing::Contains(HasSubstr("the pipeline to fill and drain")));
}

TEST(Pipeline, AHeavyStagesExcessIsSpreadAndASickDevicesGoesAway) {
  const Pipelines heavy{.forward_ms = {10, 30, 10, 30}};
  const analysis::Finding of_stage = heavy.report().findings.at(0);
  EXPECT_THAT(of_stage.ranks, Optional(ElementsAre(1, 3)));
  EXPECT_THAT(of_stage.advice, HasSubstr("Move layers"));
  EXPECT_THAT(of_stage.speedup, Optional(DoubleNear(gain_of(heavy, {.forward_ms = {20, 20}}), 1e-4)));

  const Pipelines sick{.forward_ms = {10, 10, 10, 30}};
  const analysis::Report report = sick.report();
  EXPECT_THAT(report.findings.at(0).advice, HasSubstr("Replace that device"));
  EXPECT_THAT(report.findings.at(0).speedup, Optional(DoubleNear(gain_of(sick, {}), 1e-4)));
  EXPECT_THAT(report.parallelism.balanced_speedup, Optional(DoubleNear(gain_of(sick, {.forward_ms = {15, 15}}), 1e-4)));
}

TEST(Pipeline, OfATraceIsFoundByItsGroups) {
  const Pipelines heavy{.forward_ms = {10, 30, 10, 30}};
  const analysis::Report report = heavy.imported();
  EXPECT_EQ(report.parallelism.pipeline.value_or(analysis::PipelineFigures{}).micro_batches, 4);
  EXPECT_THAT(report.parallelism.balanced_speedup,
              Optional(DoubleNear(gain_of(heavy, {.forward_ms = {20, 20}}), 1e-4)));
}

TEST(Pipeline, KeepsThePassesOfOnlySomeStepsOfALongRun) {
  const std::vector<Script> scripts = Pipelines{}.scripts(1000);
  EXPECT_LT(scripts[0].timeline().pipeline_passes.size(), 300);
  EXPECT_NEAR(report_of(scripts).parallelism.pipeline.value_or(analysis::PipelineFigures{}).bubble_share, 0.2, 1e-6);
}

std::vector<Script> two_pairs(std::string_view description) {
  std::vector<Script> ranks(4);
  for (std::int64_t rank = 0; Script& script : ranks) {
    in_group(script.rank(rank, 4), 1, "default_pg", {0, 1, 2, 3});
    in_group(script, 2, description, {rank / 2 * 2, (rank / 2 * 2) + 1});
    ++rank;
    for (int step = 0; step < 10; ++step) {
      enter(script.fetch(), CollectiveKind::all_reduce, 1, 4096).forward();  // It is waited for later.
      enter(script, CollectiveKind::all_gather, 2).scope("communication", 9).backward();
      const log::Collective awaited{.kind = CollectiveKind::all_reduce, .is_awaited = true};
      script.emit(log::Kind::collective, awaited.value()).scope("communication", 3).update();
    }
  }
  return ranks;
}

TEST(Collectives, ShareOutTheWaitAndChooseTheAdvice) {
  const analysis::Report report = report_of(two_pairs("mesh_tp"));
  const auto is = [](std::string_view group, double bytes, double wait_ms) {
    using Time = analysis::CollectiveTime;
    return testing::AllOf(testing::Field(&Time::group, group), testing::Field(&Time::bytes, DoubleNear(bytes, 1e-6)),
                          testing::Field(&Time::wait_ms, DoubleNear(wait_ms, 1e-3)));
  };
  EXPECT_THAT(report.parallelism.collectives, ElementsAre(is("tensor", 1024, 9), is("world", 4096, 3)));
  EXPECT_EQ(report.figures.samples, 2 * 10 * 8);
  EXPECT_THAT(report.findings.at(0).evidence, HasSubstr("75% is in all_gather on the tensor group"));
  EXPECT_THAT(report.findings.at(0).advice, testing::AllOf(HasSubstr("fewer ranks"), testing::Not(HasSubstr("NCCL"))));
}

TEST(Layout, IsUnknownWhereGroupsHaveNoKnownPurpose) {
  const analysis::Report report = report_of(two_pairs("undefined"));
  EXPECT_FALSE(report.parallelism.layout);
  EXPECT_THAT(report.notes, testing::Contains(HasSubstr("--data-parallel")));
}

/// Each rank hangs in that kind of collective, on the world's group (1) or on its pair's (2).
analysis::Finding hang_in(const std::vector<std::pair<CollectiveKind, std::uint16_t>>& collectives) {
  std::vector<Script> ranks = two_pairs("pair");
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    enter(ranks[i], collectives[i].first, collectives[i].second).begin("communication").wait(60'000);
    const log::Stall stall{
        .phase = log::Phase::communication, .ms = 60'000, .seen_ns = 60'000 * ns_per_ms, .is_overdue = true};
    ranks[i].set(log::key::stall, log::stall_text(stall)).status(log::Status::killed);
  }
  return report_of(ranks).findings.at(0);
}

TEST(Mismatch, IsBlamedOnTheFewest) {
  using enum CollectiveKind;
  const analysis::Finding finding = hang_in({{all_reduce, 1}, {broadcast, 1}, {all_reduce, 1}, {all_reduce, 1}});
  EXPECT_THAT(finding.ranks, Optional(ElementsAre(1)));
  EXPECT_THAT(finding.headline, HasSubstr("Rank 1 entered broadcast of 1.00 KiB on the world group of ranks 0-3, while "
                                          "ranks 0, 2-3 entered all_reduce"));
}

TEST(Mismatch, IsFollowedFromOneGroupToTheNext) {
  using enum CollectiveKind;
  EXPECT_THAT(hang_in({{barrier, 1}, {barrier, 1}, {barrier, 1}, {all_gather, 2}}).ranks, Optional(ElementsAre(3)));
  const analysis::Finding finding = hang_in({{barrier, 1}, {barrier, 1}, {all_reduce, 2}, {all_gather, 2}});
  EXPECT_THAT(finding.headline, testing::AllOf(HasSubstr("on the pair group"), testing::Not(HasSubstr("world"))));
}

TEST(Mismatch, IsNotMadeUpWhereAllAgree) {
  using enum CollectiveKind;
  const analysis::Finding finding = hang_in({{barrier, 1}, {barrier, 1}, {barrier, 1}, {barrier, 1}});
  EXPECT_FALSE(finding.ranks);
  EXPECT_THAT(finding.evidence, HasSubstr("in barrier of 1.00 KiB on the world group"));
}

}  // namespace
}  // namespace stepwatch::test
