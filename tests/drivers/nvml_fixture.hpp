// For tests against the stand-in of NVML: each starts with one busy GPU, and leaves no sampler running.
#pragma once

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "cpp/recording_fixture.hpp"
#include "drivers/cuda/stand_in.hpp"
#include "drivers/nvidia-ml/stand_in.hpp"
#include "drivers/wait_until.hpp"
#include "probes/gpu/gpu_sampler.hpp"

namespace stepwatch::test::nvml {

inline constexpr const char* utilization_query = "nvmlDeviceGetUtilizationRates";
inline constexpr const char* instance_0 = "MIG-b0b0b0b0-b0b0-b0b0-b0b0-b0b0b0b0b0b0";
inline constexpr const char* gpu_1 = "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1";

inline probes::GpuUuid uuid_of(std::uint8_t byte) {
  probes::GpuUuid uuid;
  uuid.fill(byte);
  return uuid;
}

/// GPU n is 10 x (n + 1) percent busy.
inline void list_gpus(const std::vector<int>& gpus) {
  stand_in_nvml_list(gpus.data(), static_cast<int>(gpus.size()));
  for (const int gpu : gpus) stand_in_nvml_set(gpu, "utilization", 10 * static_cast<std::uint64_t>(gpu + 1));
}

inline void initialise_cuda_with(const std::vector<int>& gpus) {
  int device = 0;
  for (const int gpu : gpus) stand_in_cuda_set_uuid(device++, uuid_of(static_cast<std::uint8_t>(0xA0 + gpu)).data());
  stand_in_cuda_set_device_count(device);
}

inline void wait_for_samplers_to_end() {
  wait_until([] {
    return std::ranges::none_of(files_in("/proc/self/task"), [](const std::filesystem::path& task) {
      std::string name;
      std::ifstream{task / "comm"} >> name;
      return name == "stepwatch-gpu" || name == "stepwatch-util";
    });
  });
}

class NvmlFixture : public RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    set_variable("CUDA_VISIBLE_DEVICES", std::nullopt);
    stand_in_cuda_reset();
    stand_in_nvml_reset();
  }
  void TearDown() override {
    probes::stop_watching_gpu();
    stand_in_nvml_block("");
    wait_for_samplers_to_end();
    stand_in_cuda_reset();
    stand_in_nvml_reset();
    RecordingFixture::TearDown();
  }
};

}  // namespace stepwatch::test::nvml
