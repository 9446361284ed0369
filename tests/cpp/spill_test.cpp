// Runs that outgrow the heap. The budget is lowered, so that small ones do.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>

#include "base/scratch_file.hpp"
#include "base/spill_vector.hpp"
#include "base/statistics.hpp"
#include "base/streamed_distribution.hpp"
#include "every_output.hpp"
#include "jobs.hpp"
#include "nonsense.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Spill : public ::testing::Test {
 protected:
  Spill() { ::setenv("TMPDIR", scratch.path().c_str(), 1); }
  ~Spill() override {
    set_heap_budget(default_heap_budget);
    ::setenv("TMPDIR", scratch.path().parent_path().c_str(), 1);
  }

  /// The lines of the process's map that are of scratch files.
  [[nodiscard]] std::size_t mapped_files() const {
    std::istringstream maps{read_text("/proc/self/maps")};
    std::size_t count = 0;
    for (std::string line; std::getline(maps, line);) count += line.find(scratch / ".") != std::string::npos ? 1U : 0U;
    return count;
  }

  void expect_same_outputs(const std::vector<std::string>& logs) {
    set_heap_budget(default_heap_budget);
    const std::vector<std::string> from_heap = every_output_of(load_logs(runs / "run", logs));
    set_heap_budget(0);
    EXPECT_TRUE(every_output_of(load_logs(runs / "run", logs)) == from_heap);
  }

  TemporaryDirectory runs;
  TemporaryDirectory scratch;
};

TEST_F(Spill, AVectorKeepsItsValuesWhereverTheyAre) {
  set_heap_budget(4096);
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): a test should repeat.
  Spiller spiller;
  std::array<SpillVector<std::size_t>, 3> ours;
  std::array<std::vector<std::size_t>, 3> expected;
  for (std::size_t round = 0; round < 600; ++round) {
    SpillVector<std::size_t>& vector = ours[round % 3];
    std::vector<std::size_t>& twin = expected[round % 3];
    const std::size_t count = random() % 2000;
    switch (random() % 6) {
      case 0: vector.spill(spiller); break;
      case 1: vector.shrink_to_fit(); break;
      case 2: vector = SpillVector<std::size_t>{std::as_const(vector)}; break;
      case 3:
        vector.resize(count, round);
        twin.resize(count, round);
        break;
      default:
        for (std::size_t i = 0; i < count; ++i) vector.push_back(twin.emplace_back(random()));
    }
    for (std::size_t i = 0; i < ours.size(); ++i) ASSERT_TRUE(std::ranges::equal(ours[i], expected[i])) << round;
  }
}

TEST_F(Spill, FinishedVectorsShareAFileThatHasNoNameAndGoesWithThem) {
  {
    std::vector<SpillVector<int>> vectors(1000, SpillVector<int>(100, 7));
    Spiller spiller;
    for (SpillVector<int>& vector : vectors) vector.spill(spiller);
    EXPECT_EQ(mapped_files(), 1);
    EXPECT_THAT(files_in(scratch.path()), ::testing::IsEmpty());
    EXPECT_EQ(vectors.front(), vectors.back());
  }
  EXPECT_EQ(mapped_files(), 0);
}

TEST_F(Spill, ASweepTakesThePagesAndLeavesTheValues) {
  set_heap_budget(0);
  const auto resident_pages = [] {
    std::size_t pages = 0;
    std::istringstream{read_text("/proc/self/statm")} >> pages >> pages >> pages;
    return pages;
  };
  const std::size_t count = 20'000'000;
  const std::size_t half = resident_pages() + (count * sizeof(double) / 2 / static_cast<std::size_t>(::getpagesize()));
  const Sweeper sweeper;
  const SpillVector<double> values(count, 0.5);
  for (int waits = 0; waits < 6000 && resident_pages() > half; ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
  EXPECT_LE(resident_pages(), half);
  EXPECT_EQ(std::reduce(values.begin(), values.end()), count / 2);
}

TEST_F(Spill, ASmallRunNeedsNoScratchAndALargeOneSaysWhereItFailed) {
  const std::vector logs{loop(100, [](Script&, int) {}).bytes()};
  ::setenv("TMPDIR", (scratch / "missing").c_str(), 1);
  EXPECT_EQ(analysis::analyse(load_logs(runs / "run", logs)).figures.steps, 100);

  set_heap_budget(0);
  EXPECT_THAT(error_of([&] { load_logs(runs / "run", logs); }),
              AllOf(HasSubstr("missing"), HasSubstr("No such file"), HasSubstr("set TMPDIR")));
}

TEST_F(Spill, WhatWouldFillTheDiskIsRefusedBeforeItIsWritten) {
  ScratchFile file{4096};
  EXPECT_THAT(error_of([&] { file.extend_to(std::filesystem::space(scratch.path()).capacity); }),
              HasSubstr("would be full"));
  EXPECT_EQ(file.size(), 0);
}

TEST_F(Spill, TheFirstVectorsShowWhetherAllWillFit) {
  SpillVector<char> vector(1000, 'x');
  Spiller spiller;
  vector.spill(spiller);
  EXPECT_NO_THROW(spiller.check_room(10));
  const auto times_to_fill = static_cast<double>(std::filesystem::space(scratch.path()).capacity) / 1000;
  EXPECT_THAT(error_of([&] { spiller.check_room(times_to_fill); }), HasSubstr("would be full"));
}

TEST_F(Spill, EveryOutputOfRanksOnGpusIsTheSame) {
  std::vector<std::string> logs;
  for (int rank = 0; rank < 3; ++rank) {
    Script job;
    job.rank(rank, 3).use_gpu();
    for (std::uint64_t step = 1; step <= analysis::steps_a_block + 50; ++step) {
      const int late_ms = rank == 1 ? 9 : 0;
      job.fetch().forward().scope("forward", late_ms).launch(1).backward().scope("communication", 10 - late_ms);
      job.run_at({.line = 3, .function = "log", .callee = {}, .file = "train.py"}, 1).scope("logging", 1);
      job.gauge(log::Gauge::torch_allocated, step).update().step({.index = 2 * step});
      if (step % 500 == 0) job.collect_garbage(3).validate(3);
    }
    logs.push_back(job.bytes());
  }
  expect_same_outputs(logs);

  const analysis::Job job = load_logs(runs / "run", logs);
  EXPECT_GT(mapped_files(), 0);
  EXPECT_EQ(analysis::analyse(job).verdict(), "straggler");
}

TEST_F(Spill, EveryOutputOfNonsenseIsTheSame) {
  for (unsigned seed = 0; seed < test_seeds(30); ++seed) {
    SCOPED_TRACE(seed);
    Nonsense nonsense{seed};
    expect_same_outputs({nonsense.log(), nonsense.log()});
  }
}

TEST(Percentiles, AreThoseOfTheSortedValuesInAnyOrder) {
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): a test should repeat.
  for (const unsigned distinct : {1U, 2U, 50U, 1'000'000U}) {
    std::vector<double> sorted(10'001);
    std::ranges::generate(sorted, [&] { return static_cast<double>(random() % distinct); });
    const std::vector<double> shuffled = sorted;
    std::ranges::sort(sorted);
    for (std::vector<double> values : {shuffled, sorted, std::vector(sorted.rbegin(), sorted.rend())}) {
      const Distribution found = distribution_of(values);
      EXPECT_THAT((std::array{found.p50, found.p90, found.p95, found.p99, found.max}),
                  ::testing::ElementsAre(sorted[5000], sorted[9000], sorted[9500], sorted[9900], sorted.back()));

      std::vector<double> sample;
      for (std::size_t i = 0; i < sorted.size(); i += 20) sample.push_back(sorted[i]);
      StreamedDistribution streamed{sample};
      for (const double value : values) streamed.add(value);
      const Distribution same = required(std::move(streamed).finish());
      EXPECT_THAT((std::array{same.mean, same.p50, same.p90, same.p95, same.p99, same.max}),
                  ::testing::ElementsAre(found.mean, found.p50, found.p90, found.p95, found.p99, found.max));

      std::ranges::sort(values);
      EXPECT_EQ(values, sorted);
    }
  }
}

TEST(Percentiles, ASampleThatMisleadsGivesNone) {
  std::vector sample{1.0, 2.0};
  StreamedDistribution streamed{sample};
  for (int i = 0; i < 100; ++i) streamed.add(i);
  EXPECT_FALSE(std::move(streamed).finish());
}

}  // namespace
}  // namespace stepwatch::test
