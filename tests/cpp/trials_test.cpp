// Which changes are proposed, tried and kept, on generated jobs whose true speed-ups are known.
#include "output/trials/trials.hpp"

#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "script.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using trials::Change;
using trials::Changes;
using trials::Losses;
using trials::Trial;
using LossKind = trials::LossComparison::Kind;

Change turning_on(const char* setting) { return {.setting = setting, .from = "false", .to = "true"}; }
Change workers(const char* count) { return {.setting = "num_workers", .from = "0", .to = count}; }

/// It falls from 2 to about 0.3, and each batch moves it by up to a tenth.
Losses falling_losses(unsigned seed = 1) {
  std::mt19937 random{seed};
  Losses losses(60);
  for (std::size_t i = 0; i < losses.size(); ++i) {
    losses[i] = (20 / (10.0 + static_cast<double>(i))) + std::uniform_real_distribution{-0.1, 0.1}(random);
  }
  return losses;
}

Losses times(Losses losses, double factor) {
  for (double& loss : losses) loss *= factor;
  return losses;
}

LossKind kind_of(const Losses& changed, const std::vector<Losses>& baselines = {falling_losses(), falling_losses()}) {
  return trials::compare_losses(baselines, changed).kind;
}

/// Each trial takes 10 s. A set of changes has the speed-up that is listed for it, or else the product of its parts'.
class GeneratedJob {
 public:
  GeneratedJob(Changes proposals, std::map<std::string, double> speedups, unsigned seed = 1)
      : proposals_(std::move(proposals)), speedups_(std::move(speedups)), random_(seed) {}

  trials::SearchResult search(double budget_s = 1000) {
    return trials::search(run({}, budget_s), {.run = [this](const auto& changes, double s) { return run(changes, s); },
                                              .seconds_left = [=, this] { return budget_s - spent_s; }});
  }

  double noise = 0.01;  ///< Between runs.
  std::function<void(Trial&)> alter = [](Trial&) {};
  std::vector<std::string> order;
  double spent_s = 0;

 private:
  [[nodiscard]] double speedup_of(const Changes& changes) const {
    if (const auto whole = speedups_.find(trials::changes_text(changes)); whole != speedups_.end())
      return whole->second;
    double product = 1;
    for (const std::string& part : trials::assignments(changes))
      product *= speedups_.contains(part) ? speedups_.at(part) : 1;
    return product;
  }

  Trial run(const Changes& changes, double limit_s) {
    order.push_back(trials::changes_text(changes));
    Trial trial;
    trial.changes = changes;
    trial.wall_s = 10;
    trial.losses = falling_losses();
    trial.proposals = changes.empty() ? proposals_ : Changes{};
    trial.run.steps = 45;
    trial.run.per_step = {.seconds = 0.1 / speedup_of(changes) * std::lognormal_distribution{0.0, noise}(random_),
                          .noise = analysis::Variance{.value = 1e-5, .freedom = 4}};
    alter(trial);
    if (trial.wall_s > limit_s) trial.end = Trial::End::out_of_time;
    spent_s += std::min(trial.wall_s, limit_s);
    return trial;
  }

  Changes proposals_;
  std::map<std::string, double> speedups_;
  std::mt19937 random_;
};

std::string kept_text(const trials::SearchResult& result) {
  return result.best() == nullptr ? "" : trials::changes_text(result.best()->changes);
}

output::TryReport try_report(trials::SearchResult result) {
  output::TryReport report;
  report.result = std::move(result);
  report.verdict = "healthy";
  report.command = "python train.py";
  return report;
}

TEST(Trials, WhatClearlyHelpsIsKeptAndMeasuredTogether) {
  GeneratedJob job{{workers("4"), turning_on("fused"), turning_on("gc_freeze")},
                   {{"num_workers=4", 1.6}, {"fused=true", 1.15}, {"num_workers=4 fused=true", 1.7}}};
  const trials::SearchResult result = job.search();
  ASSERT_EQ(kept_text(result), "num_workers=4 fused=true");
  EXPECT_NEAR(result.best()->speedup, 1.7, 0.05);
  EXPECT_EQ(std::ranges::count(job.order, "gc_freeze=true"), 1);
  for (std::size_t i = 2; i < job.order.size(); ++i) {
    EXPECT_TRUE(job.order[i].empty() || job.order[i - 1].empty() || job.order[i - 2].empty())
        << "no baseline near " << i;
  }
}

TEST(Trials, NoiseIsSeldomKeptAndAFifthIsNearlyAlways) {
  const Changes proposals{workers("1"), turning_on("fused"), turning_on("tf32"), turning_on("compile")};
  int false_gains = 0;
  int found = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    GeneratedJob healthy{proposals, {}, seed};
    GeneratedJob slow{proposals, {{"fused=true", 1.2}}, seed};
    healthy.noise = slow.noise = 0.04;
    false_gains += static_cast<int>(healthy.search().best() != nullptr);
    found += static_cast<int>(kept_text(slow.search()).find("fused") != std::string::npos);
  }
  EXPECT_LE(false_gains, 5);
  EXPECT_GE(found, 95);
}

TEST(Trials, ARunThatOtherWorkHasSlowedIsLeftOut) {
  GeneratedJob job{{turning_on("fused"), turning_on("tf32")}, {{"fused=true", 1.15}}};
  job.alter = [&job](Trial& trial) { trial.run.per_step.seconds *= job.order.size() == 4 ? 2 : 1; };
  const trials::SearchResult result = job.search();
  ASSERT_EQ(job.order[3], "");
  ASSERT_EQ(kept_text(result), "fused=true");
  EXPECT_NEAR(result.best()->speedup, 1.15, 0.04);
  EXPECT_THAT(output::text_trials(try_report(result)), HasSubstr("Left out the times of 1 trial"));
}

TEST(Trials, WorkersThatHelpOnlyWithFewerThreadsAreKeptWithThem) {
  GeneratedJob job{{workers("2")}, {{"num_workers=2", 0.8}, {"num_workers=2 threads=1", 1.5}}};
  job.alter = [](Trial& trial) {
    if (trial.changes == Changes{workers("2")}) trial.proposals = {{.setting = "threads", .from = "2", .to = "1"}};
  };
  const auto json = nlohmann::json::parse(output::json_trials(try_report(job.search())));
  EXPECT_THAT(json["apply"], ElementsAre("num_workers=2", "threads=1"));
  EXPECT_THAT(json["changes"][0]["with"], ElementsAre("threads=1"));
  EXPECT_EQ(json["changes"][2]["reason"], "slower");
}

TEST(Trials, ChangesThatFailOrDoWorseTogetherLeaveTheBestOne) {
  for (const bool fails : {false, true}) {
    GeneratedJob job{{turning_on("fused"), turning_on("tf32")},
                     {{"fused=true", 1.2}, {"tf32=true", 1.5}, {"fused=true tf32=true", 1.1}}};
    job.alter = [fails](Trial& trial) {
      if (fails && trial.changes.size() > 1) trial.end = Trial::End::failed;
    };
    EXPECT_EQ(kept_text(job.search()), "tf32=true");
  }
}

TEST(Trials, CompilingIsKeptOnlyIfItAddsToTheOthers) {
  for (const double with_compiling : {2.02, 2.5}) {
    GeneratedJob job{{workers("4"), turning_on("fused"), turning_on("compile")},
                     {{"num_workers=4", 1.6},
                      {"fused=true", 1.25},
                      {"compile=true", 1.4},
                      {"num_workers=4 fused=true compile=true", with_compiling}}};
    EXPECT_EQ(kept_text(job.search()),
              with_compiling > 2.1 ? "num_workers=4 fused=true compile=true" : "num_workers=4 fused=true");
  }
}

TEST(Trials, AChangeOfTheArithmeticIsKeptOnlyWithSoundLosses) {
  for (const Losses& losses : {times(falling_losses(), 3), Losses{}}) {
    GeneratedJob job{{turning_on("tf32")}, {{"tf32=true", 2}}};
    job.alter = [&losses](Trial& trial) {
      if (!trial.changes.empty()) trial.losses = losses;
    };
    EXPECT_THAT(output::text_trials(try_report(job.search())), HasSubstr("rejected"));
  }
}

TEST(Trials, CompilingIsShownWithTheStepsThatEarnItBack) {
  GeneratedJob job{{turning_on("compile")}, {{"compile=true", 2}}};
  job.noise = 1e-6;
  job.alter = [&job](Trial& trial) { trial.lead_s = job.order.size() == 2 ? 35 : 5; };
  EXPECT_THAT(output::text_trials(try_report(job.search())), HasSubstr("costs 30.0 s once, earned back in 600 steps"));
}

TEST(Trials, EveryBudgetIsKeptAndAnEndlessCompilationCostsNoOtherChange) {
  for (int budget_s = 10; budget_s <= 300; budget_s += 10) {
    GeneratedJob job{{workers("4"), turning_on("fused"), turning_on("compile")},
                     {{"num_workers=4", 2}, {"fused=true", 1.2}}};
    job.alter = [](Trial& trial) { trial.wall_s = trial.changes == Changes{turning_on("compile")} ? 1e6 : 10; };
    const trials::SearchResult result = job.search(budget_s);
    EXPECT_LE(job.spent_s, budget_s);
    EXPECT_TRUE(result.lacked_time) << budget_s;
    EXPECT_TRUE(budget_s < 40 || kept_text(result).starts_with("num_workers=4")) << budget_s;
    EXPECT_TRUE(budget_s < 130 || kept_text(result) == "num_workers=4 fused=true") << budget_s;
  }
}

TEST(Trials, TheTextMergesTheEditsOfOneCallAndShowsNoControlCharacter) {
  GeneratedJob job{{workers("4"), turning_on("pin_memory")}, {{"num_workers=4", 2}, {"pin_memory=true", 1.2}}};
  job.alter = [](Trial& trial) {
    for (const Change& change : trial.changes) {
      const analysis::Edit edit{.call = "DataLoader", .code = change.setting, .where = "/a/\x1b.py:41 in main"};
      trial.applied.push_back({.setting = change.setting, .value = change.to, .edits = {edit}, .refusal = ""});
    }
  };
  const std::string text = output::text_trials(try_report(job.search()));
  EXPECT_THAT(text, HasSubstr(".py:41   DataLoader(..., num_workers, pin_memory)\n"));
  EXPECT_THAT(text, HasSubstr("stepwatch run --apply num_workers=4 --apply pin_memory=true -- python train.py\n"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
}

TEST(TrialLosses, RoundingAndOtherBatchesAreToldFromDivergence) {
  EXPECT_EQ(kind_of(falling_losses()), LossKind::same);
  EXPECT_EQ(kind_of(times(falling_losses(), 1 + 1e-6)), LossKind::rounded);
  EXPECT_EQ(kind_of(falling_losses(2)), LossKind::alike);
  EXPECT_EQ(kind_of(falling_losses(2), {falling_losses(), falling_losses(3)}), LossKind::irreproducible);
  EXPECT_EQ(kind_of(times(falling_losses(), 1.6)), LossKind::diverged);
  EXPECT_EQ(kind_of(times(falling_losses(), 0.4)), LossKind::diverged);
  EXPECT_EQ(kind_of({}), LossKind::unknown);
}

TEST(TrialLosses, NeitherAHugeFirstLossNorAFlatStartHidesAChangeThatLearnsLess) {
  Losses steep = falling_losses();
  Losses worse = times(steep, 2);
  steep[0] = worse[0] = 1000;
  EXPECT_EQ(kind_of(worse, {steep}), LossKind::diverged);
  Losses slow(60);
  for (std::size_t i = 0; i < slow.size(); ++i) slow[i] = 7 - (0.005 * static_cast<double>(i));
  EXPECT_EQ(kind_of(Losses(60, 7), {slow}), LossKind::diverged);
}

TEST(TrialLosses, ANanDivergesUnlessTheBaselineHasItToo) {
  Losses overflowed = falling_losses();
  overflowed[3] = NAN;
  EXPECT_EQ(kind_of(overflowed), LossKind::diverged);
  EXPECT_EQ(kind_of(overflowed, {overflowed}), LossKind::same);
}

TEST(TrialWindow, ItHasWholeEpochsAndNoMoreStepsThanTheFirstRun) {
  Script epochs;
  for (int i = 0; i < 10; ++i) epochs.train(30).validate(3);
  const trials::Window window = trials::window_for(job_of({epochs}), 0.6);
  EXPECT_EQ(window.steps - window.warmup, 90);
  EXPECT_TRUE(window.has_evaluation);
  EXPECT_EQ(trials::window_for(job_of({Script{}.train(20)}), 60).steps, 20);
  EXPECT_THROW(trials::window_for(job_of({Script{}.train(14)}), 1), Error);
}

TEST(TrialWindow, ItBeginsOnceTheJobsSpeedHasSettled) {
  Script job;
  for (int step = 0; step < 400; ++step) job.fetch().wait(step < 130 ? 4 : 0).learn();
  const trials::Window window = trials::window_for(job_of({job}), 0.5);
  EXPECT_NEAR(static_cast<double>(window.warmup), 130, 20);
  EXPECT_EQ(trials::window_for(job_of({Script{}.train(400)}), 0.5).warmup, trials::min_warmup_steps);
}

std::vector<std::string> proposed_for(Script script) {
  const analysis::Job job = job_of({script.train(40)});
  return trials::assignments(trials::propose(job, analysis::analyse(job)));
}

TEST(TrialSettings, AJobOnAGpuIsOfferedWhatItHasNotTurnedOn) {
  Script job;
  job.set("setup.device", "cuda").set("setup.dtype", "float32").set("setup.native_dtypes", "float16 bfloat16 tf32");
  job.set("setup.autocast", "false").set("setup.tf32", "false").set("setup.compile", "false");
  EXPECT_THAT(proposed_for(job), ElementsAre("tf32=true", "autocast=bfloat16", "compile=true"));
  EXPECT_THAT(proposed_for(job.set("setup.autocast", "bfloat16").set("setup.compile", "true")), IsEmpty());
}

TEST(TrialSettings, AModelOnOneOfSeveralCoresIsOfferedAll) {
  Script job;
  job.set("setup.device", "cpu").set("usable_cpus", 4).set("threads", 1).set("graph_nodes", 10);
  EXPECT_THAT(proposed_for(job), ElementsAre("threads=4"));
  EXPECT_THAT(proposed_for(job.set("threads", 4).set("graph_nodes", 1000)), ElementsAre("threads=1"));
}

TEST(TrialSettings, RanksWithMoreThreadsThanCoresAreOfferedTheirShare) {
  EXPECT_THAT(proposed_for(Script{}.set("usable_cpus", 8).set("local_size", 4).set("threads", 8)),
              ElementsAre("threads=2"));
}

}  // namespace
}  // namespace stepwatch::test
