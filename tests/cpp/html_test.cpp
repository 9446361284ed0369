// The figures of the charts, and the page as a file. tests/python/test_html.py opens it in a browser.
#include "output/reports.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "diagnose/causes/causes.hpp"
#include "measure/charts/charts.hpp"
#include "output/html/encoding.hpp"
#include "script.hpp"

namespace stepwatch::test {
namespace {

using analysis::Charts;
using analysis::Job;
using log::Phase;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::IsNan;
using testing::Not;

Charts charts_for(const Job& job) { return analysis::charts_of(job, analysis::analyse(job)); }
std::string page_for(const Job& job) { return output::html_report(job, analysis::analyse(job)); }

constexpr auto fullest_step_ms = static_cast<std::int64_t>(log::phase_count);

/// Each step has 1 ms of every phase, and every gauge is read. That is the most that a page has to hold.
Job fullest_job(std::size_t ranks, std::size_t steps) {
  std::vector<analysis::Timeline> timelines(ranks);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    analysis::Timeline& timeline = timelines[rank];
    timeline.properties.rank = rank;
    timeline.properties.host = std::string(64, 'h');
    timeline.steps.resize(steps);
    for (analysis::Step& step : timeline.steps) {
      step.end_ns = timeline.end_ns += fullest_step_ms * ns_per_ms;
      step.phase_s.fill(1e-3F);
    }
    timeline.gauges.fill({{.time_ns = 0, .value = 1}, {.time_ns = timeline.end_ns, .value = 2}});
  }
  return analysis::assemble_job(std::move(timelines), {});
}

void stall(Job& job, std::size_t rank, std::size_t step, std::int64_t ms) {
  auto& steps = job.ranks[rank].processes.front().timeline.steps;
  steps[step].phase_s[index_of(Phase::gc)] += 1e-3F * static_cast<float>(ms);
  for (std::size_t i = step; i < steps.size(); ++i) steps[i].end_ns += ms * ns_per_ms;
}

TEST(ChartFigures, AShortRunHasABinForEachStep) {
  const Charts charts = charts_for(job_of({Script{}.train(5).scope("checkpoint", 20).train(5)}));
  ASSERT_EQ(charts.bins.size(), 10);
  EXPECT_THAT(charts.phases,
              ElementsAre(Phase::data, Phase::forward, Phase::backward, Phase::optimizer, Phase::checkpoint));
  const analysis::StepBin& saving = charts.bins[5];
  EXPECT_EQ(saving.first_number, 6);
  EXPECT_DOUBLE_EQ(saving.begin_s, 0.040);
  EXPECT_FLOAT_EQ(saving.phase_ms[index_of(Phase::backward)], 4);
  EXPECT_FLOAT_EQ(saving.longest_ms, 28);
  EXPECT_TRUE(saving.has_spike && saving.has_checkpoint);
  EXPECT_FALSE(charts.bins[4].has_spike || charts.bins[4].has_checkpoint);
  EXPECT_EQ(charts.slowest_places.front(), 5);
  EXPECT_EQ(charts.kept.places.size(), 10);
  EXPECT_TRUE(charts.lateness.mean_ms.empty() && charts.gauges.empty());
}

TEST(ChartFigures, TheRankThatOthersWaitForInsideBackwardIsTheLateOne) {
  std::vector<Script> ranks(3);
  for (int i = 0; i < 10; ++i) {
    for (const std::size_t waiting : {0U, 1U}) ranks[waiting].fetch().forward().scope("backward", 9).update();
    ranks[2].scope("data", 5).train(1);
  }
  for (std::size_t i = 0; i < 3; ++i) ranks[i].rank(static_cast<std::int64_t>(i), 4);
  ranks[0].train(1);
  const Charts charts = charts_for(job_of(ranks, with_warmup(1)));
  const auto in_step = [&](std::size_t place) { return std::span{charts.lateness.mean_ms}.subspan(3 * place, 3); };
  EXPECT_THAT(in_step(0), ElementsAre(IsNan(), IsNan(), IsNan()));
  EXPECT_THAT(in_step(4), ElementsAre(0, 0, FloatNear(5, 1e-3F)));
  EXPECT_THAT(std::span{charts.kept.phase_ms[index_of(Phase::forward)]}.last(3), ElementsAre(2, IsNan(), IsNan()));
}

TEST(ChartFigures, ARestartGoesOnAlongTheAxis) {
  const Charts charts = charts_for(
      job_of({Script{}.train(4), Script{}.set(log::key::origin_unix_ns, 1000 * ns_per_ms).train(2).wait(50).train(1)}));
  ASSERT_EQ(charts.attempts.size(), 2);
  EXPECT_EQ(charts.attempts[1].place, 4);
  EXPECT_THAT(charts.kept.numbers, ElementsAre(1, 2, 3, 4, 1, 2, 3));
  EXPECT_DOUBLE_EQ(charts.bins[4].begin_s, 1);
  EXPECT_EQ(charts.slowest_places.front(), 6);
}

TEST(ChartFigures, GaugesLieOverTheStepsThatTheyWereReadAfter) {
  Script script;
  script.gauge(log::Gauge::process_running, 0).train(2).gauge(log::Gauge::process_running, 8000);
  script.train(1).gauge(log::Gauge::process_running, 24000).train(1);
  const Charts charts = charts_for(job_of({script}));
  ASSERT_EQ(charts.gauges.size(), 1);
  EXPECT_EQ(charts.gauges[0].unit, "cores");
  EXPECT_THAT(charts.gauges[0].mean, ElementsAre(0.5, 0.5, 2, IsNan()));
}

TEST(ChartFigures, TheHistogramCountsEveryMeasuredStepAndSetsOutliersApart) {
  const analysis::Histogram histogram =
      charts_for(job_of({Script{}.train(300).wait(900).train(1)}, with_warmup(2))).histogram;
  EXPECT_EQ(std::reduce(histogram.counts.begin(), histogram.counts.end()), 299);
  EXPECT_TRUE(histogram.has_outliers);
  EXPECT_EQ(histogram.counts.back(), 1);
  EXPECT_EQ(histogram.edges_ms.back(), 908);
}

TEST(HtmlPage, AMillionStepsStaySmallAndKeepTheirSpikes) {
  Job job = fullest_job(1, 1'000'000);
  stall(job, 0, 123'456, 25);
  const analysis::Report report = analysis::analyse(job);
  const Charts charts = analysis::charts_of(job, report);
  const analysis::StepBin& bin = charts.bins[123'456 / charts.binning.width];
  EXPECT_EQ(bin.longest_number, 123'457);
  EXPECT_NEAR(bin.longest_ms, fullest_step_ms + 25, 1e-3);
  EXPECT_EQ(bin.longest_phase, Phase::gc);
  EXPECT_EQ(std::ranges::count(charts.bins, true, &analysis::StepBin::has_spike), 1);
  EXPECT_NEAR(charts.bins.back().phase_ms[0], 1, 1e-3);
  EXPECT_LT(output::html_report(job, report).size(), 5'000'000);
}

TEST(HtmlPage, AThousandRanksStaySmallAndKeepOneStallOfOneRank) {
  Job job = fullest_job(1024, 820);  // As many as fill the heat map to its limit.
  stall(job, 613, 501, 40);
  const analysis::Report report = analysis::analyse(job);
  const Charts charts = analysis::charts_of(job, report);
  const std::size_t width = charts.lateness.binning.width;
  const std::size_t cell = (501 / width * 1024) + 613;
  ASSERT_GT(width, 1);
  EXPECT_NEAR(charts.lateness.worst_ms[cell], 40, 1e-3);
  EXPECT_NEAR(charts.lateness.mean_ms[cell], 40.0 / static_cast<double>(width), 1e-3);
  EXPECT_THAT(charts.kept.places, testing::Contains(501));
  EXPECT_LT(output::html_report(job, report).size(), 4'500'000);  // The rest is for the scopes.
}

TEST(HtmlPage, TenThousandScopesAreCutToTheLongest) {
  Script script;
  for (int i = 0; i < 10'000; ++i) script.scope(std::to_string(i) + std::string(190, '"'), i == 7777 ? 2 : 1);
  const std::string page = page_for(job_of({script.step()}));
  EXPECT_THAT(page, HasSubstr("<bdi>7777&#34;"));
  EXPECT_THAT(page, HasSubstr("And 9850 shorter ones"));
  EXPECT_LT(page.size(), 300'000);
}

TEST(HtmlPage, SaysWhatIsUnknownAndNothingOfGpusThatAreNotThere) {
  const std::string page = page_for(
      job_of({Script{}.rank(0, 3).set("unhooked.data", "it <moved>").learn().learn().learn().learn().learn()}));
  const std::string body =
      page.substr(page.find("<body>"), page.find("<script type=\"module\">") - page.find("<body>"));
  EXPECT_THAT(body, HasSubstr("the wait for data is unknown"));
  EXPECT_THAT(body, HasSubstr("it &lt;moved&gt;"));
  EXPECT_THAT(body, HasSubstr("ranks 1-2 missing"));
  EXPECT_THAT(body, Not(HasSubstr("GPU")));
  EXPECT_THAT(page_for(job_of({})), HasSubstr("No steps to measure."));
}

TEST(HtmlPage, ShowsAFindingEvenWithoutSteps) {
  const Job job = job_of({Script{}.fetch().status(log::Status::killed)});
  analysis::Report report = analysis::analyse(job);
  report.findings.assign(1, {});
  report.findings[0].cause = &analysis::causes::crash;
  report.findings[0].headline = "Rank 0 stopped.";
  report.findings[0].evidence = "a.py:1 in <module>\nb.py:2";
  const std::string page = output::html_report(job, report);
  EXPECT_THAT(page, HasSubstr("<h1>Rank 0 stopped.</h1>"));
  EXPECT_THAT(page, HasSubstr("a.py:1 in &lt;module&gt;\nb.py:2"));
}

TEST(HtmlPage, AStepThatTookNoTimeHasAnEmptyBar) {
  const Job job = job_of({Script{}.train(10)});
  analysis::Report report = analysis::analyse(job);
  report.slowest_steps.assign(1, {});
  const std::string page = output::html_report(job, report);
  const std::size_t section = page.find(R"(<section id="slowest">)");
  EXPECT_THAT(page.substr(section, page.find("</section>", section) - section), HasSubstr(R"(width="0.00%")"));
}

TEST(HtmlPage, Base64IsThatOfRfc4648) {
  EXPECT_EQ(output::html::base64("foob"), "Zm9vYg==");
  EXPECT_EQ(output::html::base64("fooba"), "Zm9vYmE=");
  EXPECT_EQ(output::html::base64("\xff\xfe\xfd"), "//79");
}

}  // namespace
}  // namespace stepwatch::test
