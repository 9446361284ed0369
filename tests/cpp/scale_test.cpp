#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <random>

#include "base/parallel.hpp"
#include "diagnose/report.hpp"
#include "jobs.hpp"
#include "measure/gpus.hpp"
#include "measure/growth.hpp"
#include "runs/load.hpp"
#include "runs/thinning.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

class OpenFileLimit {
 public:
  explicit OpenFileLimit(rlim_t files) {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit lowered{.rlim_cur = files, .rlim_max = before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &lowered);
  }
  ~OpenFileLimit() { ::setrlimit(RLIMIT_NOFILE, &before_); }
  OpenFileLimit(const OpenFileLimit&) = delete;
  OpenFileLimit& operator=(const OpenFileLimit&) = delete;

 private:
  rlimit before_{};
};

TEST(Scale, AThousandRanksNeedFewOpenFiles) {
  const TemporaryDirectory run;
  for (int file = 0; const Script& script : a_thousand_ranks()) {
    write_file(run / (std::to_string(file++) + ".swlog"), script.bytes());
  }

  const OpenFileLimit limit{64};
  std::size_t calls = 0;
  const auto count = [&calls](std::size_t done, std::size_t total) {
    EXPECT_EQ(done, ++calls);
    EXPECT_EQ(total, 1003);
  };
  const analysis::Report report = analysis::analyse(runs::load({run.path()}, {}, {}, {.on_progress = count}));
  EXPECT_EQ(calls, 1003);
  ASSERT_EQ(report.verdict(), "straggler");
  EXPECT_EQ(required(report.findings[0].ranks).size(), 103);
  EXPECT_TRUE(std::ranges::is_sorted(report.ranks, {}, &analysis::RankReport::rank));
}

TEST(Scale, NoneOfThousandsOfNoisyRanksSeemsToLeak) {
  std::minstd_rand random{1};  // NOLINT(bugprone-random-generator-seed): a test should repeat.
  std::vector<analysis::Reading> readings(208);
  int growing = 0;
  for (int rank = 0; rank < 10'000; ++rank) {
    for (std::int64_t time_ns = 0; analysis::Reading& reading : readings) {
      reading = {.time_ns = time_ns += 1000, .value = static_cast<double>(10'000 + (random() % 800))};
    }
    growing += analysis::sustained_growth(readings) ? 1 : 0;
  }
  EXPECT_EQ(growing, 0);
}

TEST(Scale, TheErrorOfParallelWorkIsThatOfTheFirstItem) {
  const auto fail_from_40 = [](std::size_t i) {
    if (i >= 40) throw Error(std::to_string(i));
  };
  EXPECT_EQ(error_of([&] { for_each_index(1000, fail_from_40); }), "40");
}

TEST(Scale, ThinningKeepsMeansTotalsAndExtremes) {
  using enum log::Gauge;
  Script script;
  script.set(log::key::gpu_uuid, "GPU-1");
  for (std::uint64_t i = 0; i < 1000; ++i) {
    script.begin("forward").wait(5).gauge(gpu_utilization, i % 2 == 0 ? 20 : 80).gauge(gpu_energy, 3000 * i);
    script.gauge(gpu_memory_used, i == 333 ? 9000 : 1000).wait(5).end("forward").step();
  }
  analysis::Job job = job_of({script});
  const analysis::GpuReport whole = analysis::gpus_of(job).at(0).report;
  analysis::Timeline& timeline = job.ranks.at(0).processes.at(0).timeline;
  analysis::thin_readings(timeline, 20);
  for (const auto& readings : timeline.gauges) {
    EXPECT_LE(readings.size(), 22);
    EXPECT_TRUE(std::ranges::is_sorted(readings, {}, &analysis::Reading::time_ns));
  }
  const analysis::GpuReport thin = analysis::gpus_of(job).at(0).report;
  EXPECT_NEAR(required(thin.utilization), required(whole.utilization), 1e-9);
  EXPECT_NEAR(required(thin.energy_j), required(whole.energy_j), 1e-6);
  EXPECT_EQ(thin.memory_used_bytes, 9000 * 1024);
}

TEST(Scale, ALongRunsWaitsShareEntriesAndLoseNoTime) {
  Script script;
  for (int i = 0; i < 5000; ++i) {
    script.begin("data").wait(10).emit(log::Kind::wait_running_us, 9000).end("data").step();
  }
  const analysis::Timeline timeline = script.timeline();
  EXPECT_LT(timeline.input_waits.size(), 500);
  double probed_s = 0;
  for (const analysis::InputWait& wait : timeline.input_waits) probed_s += wait.of_usual.seconds;
  EXPECT_NEAR(probed_s, 50, 1e-3);
}

}  // namespace
}  // namespace stepwatch::test
