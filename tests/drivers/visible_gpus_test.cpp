// From the names that a job uses for its GPUs to those that NVML lists.
#include <gmock/gmock.h>

#include "drivers/nvml_fixture.hpp"
#include "probes/gpu/cuda.hpp"
#include "probes/gpu/visible_gpus.hpp"

namespace stepwatch::test::nvml {
namespace {

class GpuNames : public NvmlFixture {
 protected:
  /// Each name, and the start of its GPU's UUID.
  static std::string chosen(const std::optional<std::string>& visible,
                            const std::optional<std::vector<std::string>>& devices = {}) {
    std::string text;
    for (const auto& [name, gpu] :
         probes::choose_gpus(probes::Nvml{}, {.devices = devices, .visible = visible}, probes::cuda_devices())) {
      text += (text.empty() ? "" : " ") + name + "=" + (gpu ? gpu->uuid.substr(4, 2) : "none");
    }
    return text;
  }
};

TEST_F(GpuNames, FollowCudasReadingOfTheVariable) {
  list_gpus({0, 1, 2});
  EXPECT_EQ(chosen(std::nullopt), "0=a0 1=a1 2=a2");
  EXPECT_EQ(chosen("2,1"), "2=a2 1=a1");
  EXPECT_EQ(chosen("1abc, 2,"), "1=a1 2=a2");
  EXPECT_EQ(chosen("0,2,-1,1"), "0=a0 2=a2");
  EXPECT_EQ(chosen("1,7,0"), "1=a1");
  EXPECT_EQ(chosen("1,GPU-a0"), "1=a1");
  EXPECT_EQ(chosen(gpu_1), std::string{gpu_1} + "=a1");
  EXPECT_EQ(chosen("GPU-a2a2,GPU-a0,GPU-ff,GPU-a1"), "GPU-a2a2=a2 GPU-a0=a0");
  for (const char* none :
       {"", "-1", "NoDevFiles", ",0", "1,1", "GPU-a", "GPU-a1,GPU-a1a1", "99999999999999999999999"}) {
    EXPECT_EQ(chosen(none), "") << none;
  }
  EXPECT_EQ(stand_in_cuda_calls("cuInit"), 0);
}

TEST_F(GpuNames, MayBeMigIdsOfEitherForm) {
  stand_in_nvml_enable_mig(0);
  for (const std::string id : {instance_0, "MIG-GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0/1/0"}) {
    EXPECT_EQ(chosen(id), id + "=b0");
  }
}

TEST_F(GpuNames, FollowCudasOrderOnceTheJobHasInitialisedIt) {
  list_gpus({2, 0, 1});
  initialise_cuda_with({0, 1, 2});
  EXPECT_EQ(chosen(std::nullopt), "0=a0 1=a1 2=a2");
  EXPECT_EQ(chosen(std::nullopt, {{"2", "3"}}), "2=a2 3=none");
  EXPECT_EQ(chosen("1"), "0=a0 1=a1 2=a2") << "set too late for CUDA to see";

  initialise_cuda_with({2, 1});
  EXPECT_EQ(chosen("2,1"), "2=a2 1=a1");
  EXPECT_EQ(chosen("2,1", {{"1", "0", "GPU-a2"}}), "1=a1 0=a0 GPU-a2=a2");
}

TEST_F(GpuNames, ALostGpuKeepsItsPlace) {
  list_gpus({0, 1});
  stand_in_nvml_lose(0);
  EXPECT_EQ(chosen("0,1"), "0=none 1=a1");
  initialise_cuda_with({0, 1});
  EXPECT_EQ(chosen("0,1"), "0=none 1=a1");
}

}  // namespace
}  // namespace stepwatch::test::nvml
