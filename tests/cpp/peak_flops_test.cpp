// Which peak a GPU's name gets. The names are as NVIDIA's driver gives them.
#include "measure/peak_flops.hpp"

#include <gmock/gmock.h>

#include "log/flops.hpp"
#include "script.hpp"

namespace stepwatch::test {
namespace {

/// Zero if unknown.
double peak_tflops(std::string_view name, std::string_view dtype = "fp16") {
  return analysis::dense_peak(name, log::dtype_named(dtype).value_or(0)).value_or(0) / 1e12;
}

analysis::Report report_on_gpu_named(const std::string& name, const log::Flops& given = {}) {
  Script job = Script{}.iter().train(20).set(log::key::flops_per_step, "1e11");
  job.set(log::key::gpu_uuid, "GPU-0").set(log::key::gpu_name, name);
  return report_of({job}, {.warmup = {}, .data_parallel = {}, .flops = given});
}

TEST(PeakFlops, AWholeGpuHasItsOwn) {
  const std::map<std::string, double> fp16_tflops{{"Tesla V100-SXM2-16GB", 125},
                                                  {"Tesla V100-PCIE-16GB", 112},
                                                  {"Tesla T4", 65},
                                                  {"NVIDIA A10", 125},
                                                  {"NVIDIA A10G", 70},
                                                  {"NVIDIA A30", 165},
                                                  {"NVIDIA A40", 149.7},
                                                  {"NVIDIA A100-SXM4-80GB", 312},
                                                  {"NVIDIA A100 80GB PCIe", 312},
                                                  {"NVIDIA A100-PG509-200", 312},
                                                  {"NVIDIA A800-SXM4-80GB", 312},
                                                  {"NVIDIA A800 40GB Active", 312},
                                                  {"NVIDIA L4", 121},
                                                  {"NVIDIA L40", 181},
                                                  {"NVIDIA L40S", 362},
                                                  {"NVIDIA H20", 148},
                                                  {"NVIDIA H20-3e", 148},
                                                  {"NVIDIA H100 80GB HBM3", 989.4},
                                                  {"NVIDIA H100 PCIe", 756},
                                                  {"NVIDIA H100 NVL", 835.5},
                                                  {"NVIDIA H200", 989},
                                                  {"NVIDIA H200 NVL", 835.5},
                                                  {"NVIDIA H800", 989.4},
                                                  {"NVIDIA H800 PCIe", 756},
                                                  {"NVIDIA GH200 480GB", 989},
                                                  {"NVIDIA GH200 144G HBM3e", 989},
                                                  {"NVIDIA B200", 2250},
                                                  {"NVIDIA GB200", 2500},
                                                  {"NVIDIA B300 SXM6 AC", 2250},
                                                  {"NVIDIA GB300", 2500},
                                                  {"NVIDIA RTX A6000", 154.8},
                                                  {"NVIDIA RTX 6000 Ada Generation", 364},
                                                  {"NVIDIA GeForce RTX 3090", 71},
                                                  {"NVIDIA GeForce RTX 4090", 165.2},
                                                  {"NVIDIA GeForce RTX 5090", 209.5}};
  for (const auto& [name, tflops] : fp16_tflops) EXPECT_DOUBLE_EQ(peak_tflops(name), tflops) << name;
}

TEST(PeakFlops, ADtypeThatTheGpuLacksHasNone) {
  EXPECT_EQ(peak_tflops("Tesla V100-SXM2-16GB", "bf16"), 0);
  EXPECT_EQ(peak_tflops("NVIDIA A100-SXM4-80GB", "fp8"), 0);
}

TEST(PeakFlops, ANearNameIsNeverTakenForItsSibling) {
  for (const char* name : {"Tesla V100S-PCIE-32GB",
                           "NVIDIA A10M",
                           "NVIDIA A100-SXM-64GB",
                           "NVIDIA AX800",
                           "NVIDIA RTX A400",
                           "NVIDIA RTX A1000",
                           "NVIDIA RTX A3000 Laptop GPU",
                           "NVIDIA RTX A4000",
                           "NVIDIA L40G",
                           "NVIDIA H20 NVL16",
                           "NVIDIA H800 NVL",
                           "Quadro RTX 6000",
                           "NVIDIA RTX 6000D",
                           "NVIDIA RTX 5000 Ada Generation",
                           "NVIDIA RTX PRO 6000 Blackwell Server Edition",
                           "NVIDIA GeForce RTX 3090 Ti",
                           "NVIDIA GeForce RTX 4090 D",
                           "NVIDIA GeForce RTX 4090 Laptop GPU",
                           "NVIDIA GeForce RTX 5090 D v2",
                           "NVIDIA GeForce RTX 5090 Laptop GPU",
                           "NVIDIA A100-SXM4-40GB MIG 1g.5gb",
                           "-",
                           ""}) {
    EXPECT_EQ(peak_tflops(name), 0) << name;
    EXPECT_THAT(report_on_gpu_named(name).unknown["mfu"], testing::Not(testing::HasSubstr("vGPU"))) << name;
  }
}

TEST(PeakFlops, AVgpuHasNoneAndTheReportSaysWhy) {
  for (const char* name :
       {"NVIDIA A10-4Q", "NVIDIA A10-2B", "NVIDIA L4-1A", "NVIDIA A10G-12", "NVIDIA L40S-48Q", "NVIDIA H100XM-80C",
        "NVIDIA H200-141C", "NVIDIA H200-1-18CME", "NVIDIA RTX6000-Ada-8Q", "GRID A100-4C", "GRID T4-1B4"}) {
    EXPECT_EQ(peak_tflops(name), 0) << name;
    EXPECT_THAT(
        report_on_gpu_named(name).unknown["mfu"],
        testing::AllOf(testing::HasSubstr(name), testing::HasSubstr("vGPU"), testing::HasSubstr("--peak-tflops")));
  }
}

TEST(PeakFlops, AVgpuHasAnMfuOnceItsPeakIsGiven) {
  EXPECT_TRUE(report_on_gpu_named("NVIDIA A10-4Q", log::checked_flops({}, {}, 20)).mfu);
}

}  // namespace
}  // namespace stepwatch::test
