// Logs that are cut, damaged or made of nonsense, through the whole analysis and every format.
#include <gmock/gmock.h>

#include <random>

#include "every_output.hpp"
#include "jobs.hpp"
#include "nonsense.hpp"
#include "recording_fixture.hpp"

namespace stepwatch::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr int whole_steps = 12;

std::string log_of_rank(int rank, int world_size) {
  Script job = loop(whole_steps, [](Script& script, int step) {
    script.scope("augment", 1).start_timer("clip").scope("communication", 1).stop_timer("clip");
    add_core_gauges(script, {.running = 1}, 20 * step);
  });
  // As from a recorder, the ending comes last.
  job.rank(rank, world_size).set(log::key::origin_unix_ns, 1'700'000'000'000'000'000).status(log::Status::running);
  return job.bytes() + log::facts_chunk(log::property_fact(log::key::ending, "finished"));
}

class Damage : public RecordingFixture {
 protected:
  analysis::Job load(const std::vector<std::string>& logs) { return load_logs(run(), logs); }
  analysis::Report check(const std::vector<std::string>& logs) { return expect_every_output_valid(run(), logs); }

  static auto says_what_is_lost() {
    return Contains(testing::AnyOf(HasSubstr("damaged"), HasSubstr("may be missing")));
  }
};

TEST_F(Damage, ACutAtAnyByteKeepsTheStepsBeforeItAndIsSaid) {
  const std::string whole = log_of_rank(0, 1);
  ASSERT_THAT(check({whole}).notes, Not(says_what_is_lost()));
  std::size_t steps = 0;
  for (std::size_t size = 0; size < whole.size() && !HasFailure(); ++size) {
    SCOPED_TRACE(size);
    const std::string cut = whole.substr(0, size);
    const analysis::Report report = size % 16 == 0 ? check({cut}) : analysis::analyse(load({cut}));
    EXPECT_GE(report.figures.steps, std::exchange(steps, report.figures.steps));
    EXPECT_THAT(report.notes, says_what_is_lost());
  }
  EXPECT_EQ(steps, whole_steps);
}

TEST_F(Damage, AnywhereCostsAFewStepsOfOneRankAndIsSaid) {
  for (unsigned seed = 0; seed < test_seeds(150) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random{seed};
    std::string damaged = log_of_rank(1, 2);
    const std::size_t first = seed < 20 ? 4 * std::size_t{seed} : random() % damaged.size();
    for (std::size_t at = first, end = first + 1 + (random() % 20); at < std::min(end, damaged.size()); ++at) {
      const bool is_version = at >= log::file_magic.size() && at < log::file_header_size;
      if (!is_version) damaged[at] = static_cast<char>(damaged[at] ^ static_cast<char>(1 + (random() % 255)));
    }
    if (damaged == log_of_rank(1, 2)) continue;
    const analysis::Report report = check({log_of_rank(0, 2), damaged});
    ASSERT_EQ(report.ranks.size(), 2U);
    EXPECT_EQ(report.figures.restarts, 0U);
    EXPECT_GE(report.figures.steps, whole_steps - 3U);
    EXPECT_THAT(report.notes, Contains(HasSubstr("The log of rank 1 is damaged")));
  }
}

TEST_F(Damage, ThatTakesTheEndOfAPhaseDoesNotMakeItLastForEver) {
  const auto chunk = [](std::int64_t base_ms, log::Kind kind, std::initializer_list<int> times_ms) {
    log::EventEncoder encoder;
    encoder.begin(1, base_ms * ns_per_ms);
    for (const int ms : times_ms) encoder.add({.time_ns = ms * ns_per_ms, .kind = kind, .value = 0});
    return std::string{encoder.finish()};
  };
  const std::string start = log::file_header() + chunk(0, log::Kind::step, {1}) + chunk(1, log::Kind::phase_begin, {2});
  const std::string rest = chunk(3, log::Kind::step, {10, 20, 30});
  const analysis::Report lost = check({start + "what was the end" + rest});
  EXPECT_EQ(required(lost.figures.measured).phase(log::Phase::data).seconds, 0);
  EXPECT_THAT(lost.notes, Contains(HasSubstr("Where steps were lost")));
  const analysis::Report kept = check({start + "another thread's" + chunk(2, log::Kind::phase_end, {3}) + rest});
  EXPECT_NEAR(required(kept.figures.measured).phase(log::Phase::data).seconds, 0.001, 1e-9);
}

TEST_F(Damage, ThatLeavesALogAllZerosCostsOnlyThatRank) {
  const analysis::Report report = check({log_of_rank(0, 2), std::string(4096, '\0')});
  EXPECT_EQ(report.figures.steps, whole_steps);
  EXPECT_THAT(report.notes, Contains(HasSubstr("Left out 1 log")));
}

TEST_F(Damage, SamplesInSeveralStreamsStayInTheirSteps) {
  const log::Site site{.line = 3, .function = "log", .callee = {}, .file = "train.py"};
  Script job;
  job.train(9).run_at(site, 2).train(1);
  const log::StackSample early{.site = job.number_of(site), .weight_ms = 2};
  job.on_stream(2, 10).emit(log::Kind::stack_sample, early.value());
  EXPECT_THAT(job.timeline().samples, testing::ElementsAre(testing::Field(&analysis::Sample::step, 1),
                                                           testing::Field(&analysis::Sample::step, 9)));
  EXPECT_EQ(check({job.bytes()}).figures.steps, 10U);
}

TEST_F(Damage, FalseMarkersDoNotMakeTheSearchQuadratic) {
  std::string bytes = log_of_rank(0, 1);
  for (int i = 0; i < 1'000'000; ++i) bytes += "\xC5\x57....\x02\xFF\xFF\x4F";  // Each claims 5 MB.
  const analysis::Report report = analysis::analyse(load({bytes}));
  EXPECT_EQ(report.figures.steps, whole_steps);
}

TEST_F(Damage, ALogPastTheSizeLimitOrOfANewerFormatIsRefusedByName) {
  std::string newer = log_of_rank(0, 1);
  newer[log::file_magic.size()] = log::format_version + 1;
  EXPECT_THAT(error_of([&] { load({newer}); }), testing::ContainsRegex("0.swlog.*format 2.*upgrade stepwatch"));
  std::filesystem::resize_file(run() / "0.swlog", (std::uint64_t{64} << 30U) + 1);
  EXPECT_THAT(error_of([&] { runs::load({run()}, {}); }), testing::ContainsRegex("0.swlog.*larger than 64 GiB"));
}

TEST_F(Damage, ScopesNestedWithoutEndStartAgainAtTheTop) {
  Script job;
  for (int i = 0; i < 5000; ++i) job.begin("recursion").wait(1);
  const analysis::Report report = check({job.step().bytes()});
  std::size_t depth = 0;
  for (const auto* nodes = &report.scopes.main; !nodes->empty(); nodes = &nodes->front().children) ++depth;
  EXPECT_EQ(depth, 32U);
}

TEST_F(Damage, NonsenseGivesValidOutputInEveryFormat) {
  for (unsigned seed = 0; seed < test_seeds(300) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Nonsense nonsense{seed};
    std::vector<std::string> logs(1 + nonsense.below(3));
    std::ranges::generate(logs, [&nonsense] { return nonsense.log(); });
    EXPECT_THAT(check(logs).verdict(), Not(IsEmpty()));
  }
}

}  // namespace
}  // namespace stepwatch::test
