// A thread that reads NVML for the process's own GPU, and records gauges.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace stepwatch::probes {

/// As the CUDA driver gives it: of the MIG instance, if the device is one.
using GpuUuid = std::array<std::uint8_t, 16>;

/// A recording that ends this long after NVML's last answer says so.
inline constexpr std::chrono::seconds nvml_silence{3};

/// Samples this GPU, instead of any earlier one, into the open recording. It returns at once.
void watch_gpu(const GpuUuid& uuid, std::chrono::seconds silence = nvml_silence);

/// Whether NVML has just said that no kernel runs on it.
bool is_gpu_idle() noexcept;

/// It returns at once, also while a query blocks.
void stop_watching_gpu() noexcept;

}  // namespace stepwatch::probes
