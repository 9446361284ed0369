// NVML's reasons for a GPU's clocks, from the driver's mask to the report.
#include <gmock/gmock.h>

#include "cpp/script.hpp"
#include "drivers/nvml_fixture.hpp"
#include "probes/gpu/nvml.hpp"

namespace stepwatch::test::nvml {
namespace {

// nvmlClocksEventReasonBoardLimit and nvmlClocksEventReasonReliability, which CUDA 12's header lacks.
constexpr std::uint64_t board_limit_bit = 0x200;
constexpr std::uint64_t reliability_bit = 0x400;

static_assert(nvmlClocksEventReasonAll >> analysis::clock_reason_names.size() == 0, "A reason has no name");

/// Twenty seconds on a GPU whose top clock is 1,410 MHz, with NVML's readings in each step.
Script job_with_clock(std::int64_t rank, std::uint64_t mhz, std::uint64_t reasons) {
  stand_in_nvml_set(0, "sm_clock", mhz);
  stand_in_nvml_set(0, "clock_reasons", reasons);
  const probes::Nvml nvml;
  const probes::NvmlGpu gpu = nvml.require(uuid_of(0xA0));
  Script script;
  script.rank(rank, 2).set(log::key::gpu_uuid, "GPU-" + std::to_string(rank)).set(log::key::gpu_max_sm_clock_mhz, 1410);
  for (int step = 0; step < 40; ++step) {
    script.scope("forward", 100);
    for (const log::Gauge gauge : {log::Gauge::gpu_sm_clock, log::Gauge::gpu_clock_reasons}) {
      script.gauge(gauge, nvml.read(gpu, gauge).value);
    }
    script.scope("backward", 400).step();
  }
  return script;
}

using ClockReasons = NvmlFixture;

TEST_F(ClockReasons, TheBoardAndReliabilityLimitsAreNamedButAreNoFinding) {
  const analysis::Report report =
      report_of({job_with_clock(0, 1000, board_limit_bit), job_with_clock(1, 1000, reliability_bit)});
  EXPECT_THAT(report.gpus.at(0).throttle_reasons,
              testing::Optional(testing::ElementsAre(testing::Pair("board_limit", 1))));
  EXPECT_THAT(report.gpus.at(1).throttle_reasons,
              testing::Optional(testing::ElementsAre(testing::Pair("reliability", 1))));
  EXPECT_EQ(report.verdict(), "healthy");
}

TEST_F(ClockReasons, AClockAtThoseLimitsIsTheNormalOneForAHotPeer) {
  const analysis::Report report =
      report_of({job_with_clock(0, 1300, board_limit_bit | reliability_bit),
                 job_with_clock(1, 650, reliability_bit | nvmlClocksEventReasonSwThermalSlowdown)});
  ASSERT_EQ(report.verdict(), "gpu_throttle");
  EXPECT_THAT(report.findings[0].headline, testing::HasSubstr("heat"));
  EXPECT_THAT(report.findings[0].evidence, testing::HasSubstr("650 MHz instead of about 1,300"));
}

}  // namespace
}  // namespace stepwatch::test::nvml
