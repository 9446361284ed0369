// How a report is laid out, for scripts and for people.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/terminal.hpp"
#include "base/wording.hpp"
#include "jobs.hpp"
#include "output/reports.hpp"

namespace stepwatch::test {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Json json_of(const std::vector<Script>& processes, const analysis::Options& options = {}) {
  return Json::parse(output::json_report(report_of(processes, options)));
}

std::string text_of(const std::vector<Script>& processes) { return output::text_report(report_of(processes)); }

/// As dotted paths. Lists are left out: they hold ranks and findings, not the job's figures.
void collect_nulls(const Json& object, const std::string& prefix, std::set<std::string>& paths) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_null()) paths.insert(prefix + key);
    if (value.is_object()) collect_nulls(value, prefix + key + ".", paths);
  }
}

Script with_unhooked_loader() { return Script{}.learn().set("unhooked.data", "the hook does not fit"); }

TEST(JsonReport, HasThePublicKeys) {
  const Json report = json_of({Script{}.scope("setup", 5).train(10)});
  for (const char* key : {"schema",   "status",           "ranks",      "missing_ranks",  "restarts",
                          "steps",    "warmup_steps",     "samples",    "samples_source", "dropped_events",
                          "wall_s",   "startup_s",        "shutdown_s", "goodput",        "mfu",
                          "step_ms",  "throughput",       "phases",     "gpus",           "verdict",
                          "findings", "per_rank",         "scopes",     "notes",          "unknown",
                          "timed_on", "joules_per_sample"}) {
    EXPECT_TRUE(report.contains(key)) << key;
  }
  for (const char* key : {"cause", "ranks", "phase", "step", "where", "lost_share", "speedup", "evidence", "advice"}) {
    EXPECT_TRUE(report.at("findings").at(0).contains(key)) << key;
  }
  EXPECT_EQ(report.at("schema").dump(), "1");
  EXPECT_EQ(report.at("samples").dump(), "80");
  EXPECT_EQ(report.at("samples_source").get<std::string>(), "batch");
  EXPECT_DOUBLE_EQ(report.at("throughput").at("samples_per_s").get<double>(), 1000);
}

TEST(JsonReport, HasPhasesThatAddUpToTheWhole) {
  const Json report = json_of({Script{}.train(3).wait(13).validate(2).train(4)});
  // Each by itself: the report scales the phases to the whole, so their sum would hide a gap.
  const std::map<std::string, double> expected_ms{{"data", 7},      {"forward", 14},   {"backward", 28},
                                                  {"optimizer", 7}, {"evaluation", 7}, {"other", 13}};
  for (const auto& [name, phase] : report.at("phases").items()) {
    const double ms = expected_ms.contains(name) ? expected_ms.at(name) : 0;
    EXPECT_NEAR(phase.at("seconds").get<double>(), ms / 1e3, 1e-8) << name;
    EXPECT_NEAR(phase.at("share").get<double>(), ms / 76, 1e-7) << name;
  }
  EXPECT_EQ(report.at("phases").size(), log::phase_count);
}

TEST(JsonReport, GivesAReasonForEveryNullAndForNothingElse) {
  for (const Json& report :
       {json_of({}), json_of({Script{}.scope("work", 1)}), json_of({Script{}.train(3)}), json_of({Script{}.learn()}),
        json_of({Script{}.train(3)}, with_warmup(3)), json_of({Script{}.wait(1).step({.tokens = 5})}),
        json_of({Script{}.step()}), json_of({Script{}.fetch().status(log::Status::killed)}),
        json_of({with_unhooked_loader()})}) {
    std::set<std::string> nulls;
    collect_nulls(report, "", nulls);
    std::set<std::string> explained;
    for (const auto& [key, reason] : report.at("unknown").items()) {
      if (!reason.get<std::string>().empty()) explained.insert(key);
    }
    EXPECT_EQ(nulls, explained);
  }
}

TEST(JsonReport, HasNullRatherThanZeroForAPhaseThatCouldNotBeTimed) {
  EXPECT_TRUE(json_of({with_unhooked_loader()}).at("phases").at("data").is_null());
}

TEST(JsonReport, StaysValidWhateverAScopeIsCalled) {
  const Json report = json_of({Script{}.scope("\"a\"\n\xFF", 1)});
  EXPECT_EQ(report.at("scopes").at(0).at("name").get<std::string>(), "\"a\"\n\uFFFD");
}

TEST(TextReport, OpensWithTheFiguresAndTheVerdict) {
  EXPECT_THAT(text_of({Script{}.train(150).rank(0, 2), Script{}.train(150).rank(1, 2)}),
              StartsWith("stepwatch: 2 ranks, 150 steps, 1.20 s, 2,000 samples/s\n\n  Verdict  "));
}

TEST(TextReport, GivesStepsASecondWithoutSamplesAndAStatusThatIsNotFinished) {
  EXPECT_THAT(text_of({Script{}.wait(3).step().wait(5).step().status(log::Status::killed)}),
              StartsWith("stepwatch: 2 steps, 8.00 ms, 250 steps/s (killed)\n"));
}

TEST(TextReport, NeverCallsARunWithoutStepsHealthy) {
  const std::string text = text_of({Script{}.validate(2)});
  EXPECT_THAT(text, HasSubstr("(no_steps)"));
  EXPECT_THAT(text, Not(HasSubstr("healthy")));
}

TEST(TextReport, KeepsEachScopeToOneLineWhateverItIsCalled) {
  const auto text_with = [](std::string_view name) { return text_of({Script{}.scope(name, 1).train(1)}); };
  const auto plain_lines = std::ranges::count(text_with("plain"), '\n');
  const std::map<std::string, std::string> shown_as{{"two\nlines", R"(two\nlines)"},
                                                    {"\x1B[2Jclear\r", R"(\x1b[2Jclear\x0d)"},
                                                    {"cut \xE2\x82", R"(cut \xe2\x82)"},
                                                    {"\xC2\x9B control", R"(\xc2\x9b control)"},
                                                    {"\xED\xA0\x80", R"(\xed\xa0\x80)"},
                                                    {"{} größe 数据", "{} größe 数据"},
                                                    {std::string(200, 'x'), std::string(35, 'x') + "…"}};
  for (const auto& [name, shown] : shown_as) {
    const std::string text = text_with(name);
    EXPECT_THAT(text, HasSubstr("\n  " + shown + " "));
    EXPECT_EQ(std::ranges::count(text, '\n'), plain_lines) << shown;
  }
}

TEST(TextReport, CutsALongListOfScopesShortAndSaysSo) {
  Script script;
  for (int i = 0; i < 25; ++i) script.scope("scope " + std::to_string(i), 1);
  EXPECT_THAT(text_of({script}), HasSubstr("and 5 more"));
}

TEST(TextReport, OfAThousandRanksFitsOneScreen) {
  EXPECT_LE(std::ranges::count(text_of(a_thousand_ranks()), '\n'), 30);
}

TEST(Terminal, BarsAreDrawnInEighthsAndPadded) {
  EXPECT_EQ(bar(0, 4), "    ");
  EXPECT_EQ(bar(0.375, 4), "█▌  ");
  EXPECT_EQ(bar(7, 4), "████");
}

TEST(Terminal, ParagraphsBreakBetweenWordsOnly) {
  EXPECT_EQ(paragraph("Why ", "one two three unbreakable end", 11),
            "Why one two\n    three\n    unbreakable\n    end\n");
}

TEST(Terminal, ANumberStaysWithItsUnit) {
  EXPECT_EQ(paragraph("", "shutdown 23.8 ms", 14), "shutdown\n23.8 ms\n");
  EXPECT_EQ(paragraph("", "123456 ms", 7), "123456\nms\n");
}

TEST(Wording, NumbersHaveThreeDigitsOrTheirWholePart) {
  const std::map<double, std::string> texts{{0, "0"},         {0.12345, "0.123"},        {0.9999, "1.00"},
                                            {9.999, "10.0"},  {45.64, "45.6"},           {99.96, "100"},
                                            {999.6, "1,000"}, {1'234'567.8, "1,234,568"}};
  for (const auto& [value, text] : texts) EXPECT_EQ(number_text(value), text);
}

TEST(Wording, PercentagesHaveADecimalOnlyBelowTen) {
  EXPECT_EQ(percent_text(0.004), "0.4%");
  EXPECT_EQ(percent_text(0.0999), "10%");
  EXPECT_EQ(percent_text(0.391), "39%");
}

TEST(Wording, DurationsTakeTheUnitThatSuitsThem) {
  const std::map<double, std::string> texts{
      {0.0126, "12.6 ms"}, {0.9999, "1.00 s"}, {179, "179 s"}, {192, "3.20 min"}, {86'400, "24.0 h"}};
  for (const auto& [seconds, text] : texts) EXPECT_EQ(duration_text(seconds), text);
}

TEST(Wording, CountsAgreeWithTheirNouns) {
  EXPECT_EQ(count_text(1, "step"), "1 step");
  EXPECT_EQ(count_text(1500, "step"), "1,500 steps");
  EXPECT_EQ(count_text(0, "process"), "0 processes");
}

TEST(Wording, RanksAreGivenAsRangesAndCutShort) {
  using Ids = std::vector<std::int64_t>;
  EXPECT_EQ(ranks_text(Ids{3}), "rank 3");
  EXPECT_EQ(ranks_text(Ids{0, 1, 2, 7}), "ranks 0-2, 7");
  EXPECT_EQ(ranks_text(Ids{0, 2, 4, 6, 8, 10, 12, 14, 16, 17}), "ranks 0, 2, 4, 6, 8, 10, 12, 14 and 2 more");
}

}  // namespace
}  // namespace stepwatch::test
