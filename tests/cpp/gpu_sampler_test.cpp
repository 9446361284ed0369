// On a machine without NVML. tests/drivers/gpu_sampler_test.cpp has the rest.
#include "probes/gpu/gpu_sampler.hpp"

#include <gmock/gmock.h>

#include <chrono>
#include <thread>

#include "record/record.hpp"
#include "recording_fixture.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {
namespace {

using GpuSamplerWithoutNvml = RecordingFixture;

TEST_F(GpuSamplerWithoutNvml, SilentlyRecordsTheUuidAndWhyNothingIsSampled) {
  const Recording recording{run()};
  testing::internal::CaptureStderr();
  probes::watch_gpu({});  // A machine that does have NVML has no such GPU.
  log::Properties properties;
  while (!properties.contains(log::key::gpu_failure)) {
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
    record::flush();
    const std::string bytes = log_bytes();
    log::Contents contents;
    log::index_file(bytes, contents);
    properties = contents.properties;
  }
  probes::stop_watching_gpu();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(properties[log::key::gpu_uuid], "GPU-00000000-0000-0000-0000-000000000000");
  EXPECT_THAT(properties[log::key::gpu_failure], testing::HasSubstr("NVML"));
}

}  // namespace
}  // namespace stepwatch::test
