// What a recording keeps of its GPU, whatever NVML does.
#include <gmock/gmock.h>

#include <chrono>
#include <map>

#include "drivers/nvml_fixture.hpp"
#include "record/record.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test::nvml {
namespace {

using log::Gauge;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::uint64_t kib_in_gib = 1U << 20U;

void wait_for_a_blocked_query() {
  wait_until([] { return stand_in_nvml_blocked_calls() > 0; });
}

struct GpuLog {
  log::Properties properties;
  std::map<Gauge, std::vector<std::uint64_t>> readings;

  [[nodiscard]] std::string operator[](std::string_view key) const {
    return std::string{log::text_of(properties, key)};
  }
};

GpuLog gpu_log_in(const std::filesystem::path& directory) {
  record::flush();
  const std::string bytes = read_text(log::list_logs(directory).at(0));
  log::Contents contents;
  log::index_file(bytes, contents);
  GpuLog found{.properties = contents.properties, .readings = {}};
  for (const log::Event& event : events_in(bytes)) {
    if (event.kind != log::Kind::gauge) continue;
    found.readings[static_cast<Gauge>(event.value & log::gauge_mask)].push_back(event.value >> log::gauge_bits);
  }
  return found;
}

class GpuSampler : public NvmlFixture {
 protected:
  void SetUp() override {
    NvmlFixture::SetUp();
    recording_.emplace(run());
  }
  void TearDown() override {
    end_recording();
    NvmlFixture::TearDown();
  }

  void end_recording() {
    probes::stop_watching_gpu();
    recording_.reset();
  }

  /// The log, once the last gauge has been read `count` times.
  GpuLog after_samples(std::size_t count) {
    wait_until([&] { return gpu_log_in(run()).readings[Gauge::gpu_clock_reasons].size() >= count; });
    return gpu_log_in(run());
  }
  GpuLog after_failure() {
    wait_until([&] { return !gpu_log_in(run())["gpu.failure"].empty(); });
    wait_for_samplers_to_end();
    return gpu_log_in(run());
  }

 private:
  std::optional<Recording> recording_;
};

TEST_F(GpuSampler, RecordsEveryGaugeOfItsOwnGpuWhereverNvmlListsIt) {
  list_gpus({2, 0, 1});
  stand_in_nvml_set(1, "clock_reasons", nvmlClocksEventReasonSwPowerCap);
  testing::internal::CaptureStderr();
  probes::watch_gpu(uuid_of(0xA1));
  after_samples(2);
  end_recording();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");

  const GpuLog found = gpu_log_in(run());
  EXPECT_THAT(found.readings.at(Gauge::gpu_utilization), Each(20));
  EXPECT_THAT(found.readings.at(Gauge::gpu_memory_used), Each(30 * kib_in_gib));
  EXPECT_THAT(found.readings.at(Gauge::gpu_power), Each(250'000));
  EXPECT_THAT(found.readings.at(Gauge::gpu_temperature), Each(60));
  EXPECT_THAT(found.readings.at(Gauge::gpu_sm_clock), Each(1395));
  EXPECT_THAT(found.readings.at(Gauge::gpu_memory_clock), Each(1215));
  EXPECT_THAT(found.readings.at(Gauge::gpu_clock_reasons), Each(4));
  EXPECT_GE(found.readings.at(Gauge::gpu_energy).at(0), 5'000'000'000U);
  EXPECT_GT(found.readings.at(Gauge::gpu_energy).at(1), found.readings.at(Gauge::gpu_energy).at(0));
  EXPECT_EQ(found["gpu.uuid"], gpu_1);
  EXPECT_EQ(found["gpu.name"], "NVIDIA A100-SXM4-40GB");
  EXPECT_EQ(found["gpu.memory_total_kib"], "41943040");
  EXPECT_EQ(found["gpu.max_sm_clock_mhz"], "1410");
  EXPECT_EQ(found["gpu.power_limit_mw"], "400000");
  EXPECT_EQ(found["gpu.default_power_limit_mw"], "400000");
  EXPECT_FALSE(found.properties.contains("gpu.is_mig"));
  EXPECT_EQ(stand_in_cuda_calls(""), 0);
}

TEST_F(GpuSampler, AFailingFieldHasAReasonUntilItIsReadAndTheOthersAreKept) {
  stand_in_nvml_fail(0, "power", NVML_ERROR_NO_PERMISSION);
  stand_in_nvml_fail(0, "power_limit", NVML_ERROR_NO_PERMISSION);
  probes::watch_gpu(uuid_of(0xA0));
  const GpuLog found = after_samples(1);
  EXPECT_EQ(found.readings.size(), 7U);
  EXPECT_THAT(found["unsampled.gpu_power"], HasSubstr("Insufficient Permissions"));
  EXPECT_FALSE(found.properties.contains("gpu.power_limit_mw"));

  stand_in_nvml_fail(0, "power", NVML_SUCCESS);
  wait_until([&] { return gpu_log_in(run()).readings.contains(Gauge::gpu_power); });
  EXPECT_EQ(gpu_log_in(run())["unsampled.gpu_power"], "");
}

TEST_F(GpuSampler, AnOldDriversMemoryQueryStandsIn) {
  stand_in_nvml_fail_function("nvmlDeviceGetMemoryInfo_v2", NVML_ERROR_FUNCTION_NOT_FOUND);
  probes::watch_gpu(uuid_of(0xA0));
  EXPECT_THAT(after_samples(1).readings.at(Gauge::gpu_memory_used), Each((30 * kib_in_gib) + (kib_in_gib / 2)));
}

TEST_F(GpuSampler, TheDeprecatedTemperatureQueryIsLeftAloneWhereItsSuccessorAnswers) {
  probes::watch_gpu(uuid_of(0xA0));
  EXPECT_THAT(after_samples(1).readings.at(Gauge::gpu_temperature), Each(60));
  EXPECT_EQ(stand_in_nvml_calls("nvmlDeviceGetTemperature"), 0);
}

TEST_F(GpuSampler, AnOldDriversTemperatureQueryStandsIn) {
  stand_in_nvml_fail_function("nvmlDeviceGetTemperatureV", NVML_ERROR_FUNCTION_NOT_FOUND);
  probes::watch_gpu(uuid_of(0xA0));
  EXPECT_THAT(after_samples(1).readings.at(Gauge::gpu_temperature), Each(60));
}

TEST_F(GpuSampler, ADriverWithoutTheDeprecatedTemperatureQueryGivesItsSuccessorsReason) {
  stand_in_nvml_fail_function("nvmlDeviceGetTemperature", NVML_ERROR_FUNCTION_NOT_FOUND);
  stand_in_nvml_fail(0, "temperature", NVML_ERROR_NO_PERMISSION);
  probes::watch_gpu(uuid_of(0xA0));
  EXPECT_THAT(after_samples(1)["unsampled.gpu_temperature"], HasSubstr("Insufficient Permissions"));
}

TEST_F(GpuSampler, ATemperatureBelowZeroDoesNotWrapAround) {
  stand_in_nvml_set(0, "temperature", static_cast<std::uint64_t>(-5));
  probes::watch_gpu(uuid_of(0xA0));
  EXPECT_THAT(after_samples(1).readings.at(Gauge::gpu_temperature), Each(0));
}

TEST_F(GpuSampler, WslGivesAReasonInsteadOfUtilisation) {
  stand_in_nvml_play_wsl();
  probes::watch_gpu(uuid_of(0xA0));
  const GpuLog found = after_samples(1);
  EXPECT_FALSE(found.readings.contains(Gauge::gpu_utilization));
  EXPECT_THAT(found["unsampled.gpu_utilization"], HasSubstr("WSL"));
  EXPECT_EQ(found.readings.size(), 7U);
}

TEST_F(GpuSampler, AMigInstanceHasItsOwnMemoryItsParentsPowerAndNoUtilisation) {
  stand_in_nvml_enable_mig(0);
  probes::watch_gpu(uuid_of(0xB0));
  const GpuLog found = after_samples(1);
  EXPECT_EQ(found["gpu.uuid"], instance_0);
  EXPECT_EQ(found["gpu.is_mig"], "1");
  EXPECT_EQ(found["gpu.memory_total_kib"], "5242880");
  EXPECT_THAT(found.readings.at(Gauge::gpu_memory_used), Each(kib_in_gib));
  EXPECT_THAT(found.readings.at(Gauge::gpu_power), Each(250'000));
  EXPECT_FALSE(found.readings.contains(Gauge::gpu_utilization));
  EXPECT_THAT(found["unsampled.gpu_utilization"], HasSubstr("MIG"));
}

TEST_F(GpuSampler, MigIsKnownAlsoByTheParentsUuid) {
  stand_in_nvml_enable_mig(0);
  probes::watch_gpu(uuid_of(0xA0));
  EXPECT_EQ(after_samples(1)["gpu.is_mig"], "1");
}

TEST_F(GpuSampler, ALostGpuEndsTheSamplingAndKeepsWhatWasRead) {
  probes::watch_gpu(uuid_of(0xA0));
  after_samples(1);
  stand_in_nvml_lose(0);
  after_failure();
  end_recording();
  const GpuLog found = gpu_log_in(run());
  EXPECT_THAT(found["gpu.failure"], HasSubstr("lost"));
  EXPECT_EQ(found.readings.size(), 8U);
}

TEST_F(GpuSampler, AnotherGpusLossDoesNotHideOurs) {
  list_gpus({0, 1});
  stand_in_nvml_lose(0);
  probes::watch_gpu(uuid_of(0xA1));
  EXPECT_THAT(after_samples(1).readings.at(Gauge::gpu_utilization), Each(20));
}

TEST_F(GpuSampler, NoOtherGpuStandsInForOneThatNvmlLacks) {
  probes::watch_gpu(uuid_of(0xA1));
  const GpuLog found = after_failure();
  EXPECT_THAT(found["gpu.failure"], HasSubstr("cannot find"));
  EXPECT_THAT(found.readings, IsEmpty());
}

TEST_F(GpuSampler, WithoutADriverItRecordsTheUuidAndWhy) {
  stand_in_nvml_fail_function("nvmlInit_v2", NVML_ERROR_DRIVER_NOT_LOADED);
  probes::watch_gpu(uuid_of(0xA1));
  const GpuLog found = after_failure();
  EXPECT_EQ(found["gpu.failure"], "NVML cannot start: Driver Not Loaded");
  EXPECT_EQ(found["gpu.uuid"], gpu_1);
}

TEST_F(GpuSampler, ASecondGpuKeepsNoneOfTheFirstsProperties) {
  list_gpus({0, 1});
  stand_in_nvml_enable_mig(0);
  probes::watch_gpu(uuid_of(0xB0));
  after_samples(1);
  probes::watch_gpu(uuid_of(0xA1));
  wait_until([&] { return gpu_log_in(run()).readings.contains(Gauge::gpu_utilization); });
  const GpuLog found = gpu_log_in(run());
  EXPECT_EQ(found["gpu.uuid"], gpu_1);
  EXPECT_EQ(found["gpu.is_mig"], "");
  EXPECT_EQ(found["unsampled.gpu_utilization"], "");
}

TEST_F(GpuSampler, ABlockedQueryDelaysNoStepAndNeverReachesTheNextRecording) {
  stand_in_nvml_block("nvmlInit_v2");
  probes::watch_gpu(uuid_of(0xA0));
  wait_for_a_blocked_query();
  for (int i = 0; i < 10; ++i) step();
  end_recording();
  EXPECT_THAT(gpu_log_in(run())["gpu.failure"], HasSubstr("before NVML had answered"));

  const Recording next{scratch("next")};
  stand_in_nvml_block("");
  wait_for_samplers_to_end();
  const GpuLog found = gpu_log_in(scratch("next"));
  EXPECT_THAT(found.readings, IsEmpty());
  EXPECT_EQ(found["gpu.uuid"] + found["gpu.name"] + found["gpu.failure"], "");
}

TEST_F(GpuSampler, AQueryThatStaysBlockedIsReportedAndEarlierFieldsAreKept) {
  stand_in_nvml_block("nvmlDeviceGetPowerUsage");
  probes::watch_gpu(uuid_of(0xA0), std::chrono::seconds{0});
  wait_for_a_blocked_query();
  end_recording();
  const GpuLog found = gpu_log_in(run());
  EXPECT_EQ(found["gpu.failure"], "NVML stopped answering");
  EXPECT_THAT(found.readings.at(Gauge::gpu_utilization), ElementsAre(97));
}

TEST_F(GpuSampler, AForkedChildCanSampleAnewAndExitWhileAQueryBlocks) {
  probes::watch_gpu(uuid_of(0xA0));
  after_samples(1);
  std::fflush(nullptr);
  Child child{[this] {
    const Recording own{scratch("child")};
    probes::stop_watching_gpu();
    stand_in_nvml_block(utilization_query);
    probes::watch_gpu(uuid_of(0xA0));
    wait_for_a_blocked_query();
    record::close(log::Status::finished);
    std::exit(7);
  }};
  EXPECT_EQ(child.exit_code(), 7);
  EXPECT_EQ(gpu_log_in(scratch("child"))["gpu.name"], "NVIDIA A100-SXM4-40GB");
  EXPECT_EQ(gpu_log_in(scratch("child"))["gpu.failure"], "");
  EXPECT_EQ(after_samples(2)["gpu.failure"], "");
}

}  // namespace
}  // namespace stepwatch::test::nvml
