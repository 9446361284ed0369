// NVIDIA's management library. Any call may block for seconds, so only an NvmlThread makes them.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "log/gauges.hpp"
#include "probes/gpu/gpu_sampler.hpp"

struct nvmlDevice_st;  // NOLINT(readability-identifier-naming): NVIDIA's name.

namespace stepwatch::probes {

/// The functions that we call, null where a driver lacks one. tests/drivers checks these declarations against nvml.h.
struct NvmlApi {
  using Device = nvmlDevice_st*;
  using Wide = unsigned long long;

  struct Utilization {
    unsigned gpu, memory;
  };
  struct Memory {
    Wide total, free, used;
  };
  struct MemoryV2 {
    unsigned version;
    Wide total, reserved, free, used;
  };
  struct Temperature {
    unsigned version, sensor;
    int degrees;
  };

  static constexpr int success = 0;
  static constexpr int not_supported = 3;
  static constexpr int function_not_found = 13;
  static constexpr int gpu_is_lost = 15;
  static constexpr unsigned sm_clock = 1;
  static constexpr unsigned memory_clock = 2;
  static constexpr unsigned die_sensor = 0;
  static constexpr unsigned mig_enabled = 1;
  static constexpr unsigned memory_version = 0x02000028;
  static constexpr unsigned temperature_version = 0x0100000C;
  static constexpr unsigned text_size = 96;

  int (*init)();
  const char* (*error_text)(int);
  int (*count)(unsigned*);
  int (*by_index)(unsigned, Device*);
  int (*by_uuid)(const char*, Device*);
  int (*is_instance)(Device, unsigned*);
  int (*parent)(Device, Device*);
  int (*mig_mode)(Device, unsigned* current, unsigned* pending);
  int (*uuid)(Device, char*, unsigned size);
  int (*name)(Device, char*, unsigned size);
  int (*utilization)(Device, Utilization*);
  int (*memory)(Device, Memory*);
  int (*memory_v2)(Device, MemoryV2*);
  int (*power)(Device, unsigned*);
  int (*power_limit)(Device, unsigned*);
  int (*default_power_limit)(Device, unsigned*);
  int (*energy)(Device, Wide*);
  int (*temperature)(Device, unsigned sensor, unsigned*);
  int (*temperature_v)(Device, Temperature*);
  int (*clock)(Device, unsigned type, unsigned*);
  int (*max_clock)(Device, unsigned type, unsigned*);
  int (*clock_reasons)(Device, Wide*);
};

/// Nothing can be sampled. The message is a sentence for the user.
struct NvmlError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NvmlGpu {
  NvmlApi::Device device = nullptr;
  NvmlApi::Device board = nullptr;  ///< A MIG instance's parent. Otherwise the device itself.
  bool is_mig = false;
  std::string uuid;
};

struct NvmlReading {
  int status = NvmlApi::success;
  std::uint64_t value = 0;

  [[nodiscard]] bool is_known() const { return status == NvmlApi::success; }
};

/// As nvidia-smi prints it, without the `GPU-` or `MIG-`.
std::string uuid_text(const GpuUuid& uuid);

class Nvml {
 public:
  /// Loads and initialises the library, for good: the job may be using it too. Throws NvmlError.
  Nvml();

  /// In NVML's order, which need not be CUDA's. A GPU that can't be reached keeps its place. Throws NvmlError.
  [[nodiscard]] std::vector<std::optional<NvmlGpu>> gpus() const;
  /// By a whole UUID, with its `GPU-` or `MIG-`.
  [[nodiscard]] std::optional<NvmlGpu> find(const std::string& uuid) const;
  /// Throws NvmlError.
  [[nodiscard]] NvmlGpu require(const GpuUuid& uuid) const;

  /// In the gauge's unit.
  [[nodiscard]] NvmlReading read(const NvmlGpu& gpu, log::Gauge gauge) const;
  [[nodiscard]] NvmlReading memory_total_kib(const NvmlGpu& gpu) const;
  [[nodiscard]] NvmlReading max_sm_clock_mhz(const NvmlGpu& gpu) const;
  [[nodiscard]] NvmlReading power_limit_mw(const NvmlGpu& gpu) const;
  [[nodiscard]] NvmlReading default_power_limit_mw(const NvmlGpu& gpu) const;
  /// Empty if unknown.
  [[nodiscard]] std::string name(const NvmlGpu& gpu) const;

  /// A sentence on why a reading of this GPU failed with `status`.
  [[nodiscard]] std::string explain(const NvmlGpu& gpu, int status) const;

 private:
  [[nodiscard]] NvmlGpu describe(NvmlApi::Device device) const;
  [[nodiscard]] NvmlReading memory_kib(const NvmlGpu& gpu, bool total) const;
  [[nodiscard]] NvmlReading temperature_c(const NvmlGpu& gpu) const;
  [[nodiscard]] std::string error_text(int status) const;

  NvmlApi api_{};
};

}  // namespace stepwatch::probes
