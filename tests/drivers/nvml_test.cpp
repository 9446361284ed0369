// Our declarations of NVML, against NVIDIA's header.
#include "probes/gpu/nvml.hpp"

#include <gtest/gtest.h>
#include <nvml.h>

#include <cstddef>
#include <type_traits>

namespace stepwatch::test::nvml {
namespace {

using probes::NvmlApi;

// NVIDIA's types, as we declare them.
template <typename Type>
struct Ours : std::conditional<std::is_enum_v<Type>, unsigned, Type> {};
template <>
struct Ours<nvmlReturn_t> : std::type_identity<int> {};
template <>
struct Ours<nvmlUtilization_t*> : std::type_identity<NvmlApi::Utilization*> {};
template <>
struct Ours<nvmlMemory_t*> : std::type_identity<NvmlApi::Memory*> {};
template <>
struct Ours<nvmlMemory_v2_t*> : std::type_identity<NvmlApi::MemoryV2*> {};
template <>
struct Ours<nvmlTemperature_t*> : std::type_identity<NvmlApi::Temperature*> {};

template <typename Member, typename Result, typename... Arguments>
constexpr bool agree(Member NvmlApi::* /*ours*/, Result (* /*theirs*/)(Arguments...)) {
  return std::is_same_v<Member, typename Ours<Result>::type (*)(typename Ours<Arguments>::type...)>;
}

static_assert(agree(&NvmlApi::init, nvmlInit_v2));
static_assert(agree(&NvmlApi::error_text, nvmlErrorString));
static_assert(agree(&NvmlApi::count, nvmlDeviceGetCount_v2));
static_assert(agree(&NvmlApi::by_index, nvmlDeviceGetHandleByIndex_v2));
static_assert(agree(&NvmlApi::by_uuid, nvmlDeviceGetHandleByUUID));
static_assert(agree(&NvmlApi::is_instance, nvmlDeviceIsMigDeviceHandle));
static_assert(agree(&NvmlApi::parent, nvmlDeviceGetDeviceHandleFromMigDeviceHandle));
static_assert(agree(&NvmlApi::mig_mode, nvmlDeviceGetMigMode));
static_assert(agree(&NvmlApi::uuid, nvmlDeviceGetUUID));
static_assert(agree(&NvmlApi::name, nvmlDeviceGetName));
static_assert(agree(&NvmlApi::utilization, nvmlDeviceGetUtilizationRates));
static_assert(agree(&NvmlApi::memory, nvmlDeviceGetMemoryInfo));
static_assert(agree(&NvmlApi::memory_v2, nvmlDeviceGetMemoryInfo_v2));
static_assert(agree(&NvmlApi::power, nvmlDeviceGetPowerUsage));
static_assert(agree(&NvmlApi::power_limit, nvmlDeviceGetEnforcedPowerLimit));
static_assert(agree(&NvmlApi::default_power_limit, nvmlDeviceGetPowerManagementDefaultLimit));
static_assert(agree(&NvmlApi::energy, nvmlDeviceGetTotalEnergyConsumption));
static_assert(agree(&NvmlApi::temperature, nvmlDeviceGetTemperature));
static_assert(agree(&NvmlApi::temperature_v, nvmlDeviceGetTemperatureV));
static_assert(agree(&NvmlApi::clock, nvmlDeviceGetClockInfo));
static_assert(agree(&NvmlApi::max_clock, nvmlDeviceGetMaxClockInfo));
static_assert(agree(&NvmlApi::clock_reasons, nvmlDeviceGetCurrentClocksEventReasons));
static_assert(agree(&NvmlApi::clock_reasons, nvmlDeviceGetCurrentClocksThrottleReasons));
static_assert(!agree(&NvmlApi::energy, nvmlDeviceGetPowerUsage));

static_assert(sizeof(nvmlReturn_t) == sizeof(int) && sizeof(nvmlClockType_t) == sizeof(unsigned) &&
              sizeof(nvmlTemperatureSensors_t) == sizeof(unsigned));
static_assert(sizeof(NvmlApi::Utilization) == sizeof(nvmlUtilization_t) &&
              offsetof(NvmlApi::Utilization, gpu) == offsetof(nvmlUtilization_t, gpu));
static_assert(sizeof(NvmlApi::Memory) == sizeof(nvmlMemory_t) &&
              offsetof(NvmlApi::Memory, total) == offsetof(nvmlMemory_t, total) &&
              offsetof(NvmlApi::Memory, used) == offsetof(nvmlMemory_t, used));
static_assert(sizeof(NvmlApi::MemoryV2) == sizeof(nvmlMemory_v2_t) &&
              offsetof(NvmlApi::MemoryV2, total) == offsetof(nvmlMemory_v2_t, total) &&
              offsetof(NvmlApi::MemoryV2, used) == offsetof(nvmlMemory_v2_t, used));
static_assert(sizeof(NvmlApi::Temperature) == sizeof(nvmlTemperature_t) &&
              offsetof(NvmlApi::Temperature, sensor) == offsetof(nvmlTemperature_t, sensorType) &&
              offsetof(NvmlApi::Temperature, degrees) == offsetof(nvmlTemperature_t, temperature));

static_assert(NvmlApi::success == NVML_SUCCESS);
static_assert(NvmlApi::not_supported == NVML_ERROR_NOT_SUPPORTED);
static_assert(NvmlApi::function_not_found == NVML_ERROR_FUNCTION_NOT_FOUND);
static_assert(NvmlApi::gpu_is_lost == NVML_ERROR_GPU_IS_LOST);
static_assert(NvmlApi::sm_clock == NVML_CLOCK_SM);
static_assert(NvmlApi::memory_clock == NVML_CLOCK_MEM);
static_assert(NvmlApi::die_sensor == NVML_TEMPERATURE_GPU);
static_assert(NvmlApi::mig_enabled == NVML_DEVICE_MIG_ENABLE);
static_assert(NvmlApi::memory_version == nvmlMemory_v2);
static_assert(NvmlApi::temperature_version == nvmlTemperature_v1);
static_assert(NvmlApi::text_size == NVML_DEVICE_UUID_V2_BUFFER_SIZE);
static_assert(NvmlApi::text_size == NVML_DEVICE_NAME_V2_BUFFER_SIZE);

TEST(GpuUuid, IsWrittenAsNvidiaSmiWritesIt) {
  EXPECT_EQ(probes::uuid_text(
                {0x89, 0x32, 0xf9, 0x37, 0xd7, 0x2c, 0x41, 0x06, 0xc1, 0x2f, 0x20, 0xbd, 0x9f, 0xae, 0xd9, 0x06}),
            "8932f937-d72c-4106-c12f-20bd9faed906");
}

}  // namespace
}  // namespace stepwatch::test::nvml
