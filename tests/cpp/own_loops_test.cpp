// Steps without an optimizer, counts without a loader, and sampling, on generated logs.
#include <gmock/gmock.h>

#include "log/model_input.hpp"
#include "script.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using log::Kind;
using log::Phase;

Script& forward_of(Script& script, std::uint32_t rows, std::uint32_t width, std::uint64_t kind = learning) {
  const log::ModelInput input{.rows = rows, .width = width, .is_text = kind == learning};
  return script.emit(Kind::forward_begin, kind).wait(2).emit(Kind::model_input, input.value()).emit(Kind::forward_end);
}

Script& learn_by_hand(Script& script) {
  return forward_of(script, 4, 16).backward().emit(Kind::presumed_step, static_cast<int>(log::Presumption::backward));
}

/// Ten tokens with a cache, in 20 ms.
Script& sample_tokens(Script& script, std::uint32_t rows) {
  for (int token = 0; token < 10; ++token) forward_of(script, rows, token == 0 ? 6 : 1, inference);
  return script;
}

Script& generate(Script& script, std::uint32_t rows) {
  const log::Generated generated{.rows = rows, .prompt_width = 6, .new_width = 10};
  return script.begin("generation").wait(20).emit(Kind::generated, generated.value()).end("generation");
}

double mean_ms_in(const analysis::Report& report, Phase phase) {
  return report.figures.measured.value_or(analysis::Measured{}).phase(phase).mean_ms;
}

TEST(PresumedSteps, AreEachBackwardPassUntilThereIsAnUpdate) {
  Script script;
  for (int step = 0; step < 5; ++step) learn_by_hand(script);
  const analysis::Figures by_hand = report_of({script}).figures;
  EXPECT_EQ(std::tuple(by_hand.steps, by_hand.samples, by_hand.tokens), std::tuple(5, 20, 320));

  // They were only a warm-up, before the loader began.
  const analysis::Figures trained = report_of({script.iter().train(3)}).figures;
  EXPECT_EQ(std::tuple(trained.steps, trained.samples, trained.tokens), std::tuple(3, 24, std::nullopt));
  EXPECT_NEAR(trained.wall_s, 0.025, 1e-9);
}

TEST(StepsAtOnce, ShareTheirTimeAndTheirSamples) {
  Script script;
  for (int call = 0; call < 3; ++call) script.fetch(32).forward().wait(4).emit(Kind::steps_at_once, 4).update();
  const analysis::Timeline timeline = script.timeline();
  ASSERT_EQ(timeline.steps.size(), 12);
  for (std::size_t i = 0; i < timeline.steps.size(); ++i) {
    EXPECT_EQ(timeline.duration_ns(i), 2 * ns_per_ms);
    EXPECT_EQ(timeline.steps[i].counts.samples.or_zero(), 8);
  }
}

TEST(Sampling, IsGenerationWithItsScoringWhereTrainingLearnsFromIt) {
  for (const auto sample : {sample_tokens, generate}) {
    Script script;
    for (int step = 0; step < 8; ++step) {
      forward_of(sample(script.fetch(2), 8), 8, 16, inference);
      forward_of(script, 8, 16).backward().update();
    }
    const analysis::Report report = report_of({script});
    EXPECT_NEAR(mean_ms_in(report, Phase::generation), 20, 1e-3);
    EXPECT_NEAR(mean_ms_in(report, Phase::forward), 4, 1e-3);
    EXPECT_EQ(std::pair(report.figures.samples, report.figures.generated_tokens),
              std::pair(std::optional{64.}, std::optional{640.}));
    EXPECT_EQ(report.verdict(), "generation");
  }
}

TEST(Sampling, OfATestSetIsEvaluationEvenBesideRollouts) {
  for (const auto sample : {sample_tokens, generate}) {
    Script script;
    for (int step = 0; step < 8; ++step) {
      script.iter(validation_set);
      for (int batch = 0; batch < 2; ++batch) sample(script.fetch(8, validation_set), 8);
      forward_of(sample(script.exhaust(validation_set).fetch(), 8), 8, 16).backward().update();
    }
    const analysis::Report report = report_of({script}, with_warmup(1));
    EXPECT_NEAR(mean_ms_in(report, Phase::generation), 20, 1e-3);
    EXPECT_NEAR(mean_ms_in(report, Phase::evaluation), 43, 1e-3);
  }
}

}  // namespace
}  // namespace stepwatch::test
