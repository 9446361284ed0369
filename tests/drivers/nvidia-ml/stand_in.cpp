#include "drivers/nvidia-ml/stand_in.hpp"

#include <pthread.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's names.
struct nvmlDevice_st {
  std::size_t gpu;
  bool is_instance;
};

namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr std::size_t max_gpus = 8;
constexpr std::uint64_t gib = 1ULL << 30U;
constexpr std::uint64_t reserved_bytes = gib / 2;

struct Gpu {
  std::map<std::string, std::uint64_t> values{
      {"utilization", 97},    {"memory_used", 30 * gib}, {"memory_total", 40 * gib},
      {"power", 250'000},     {"power_limit", 400'000},  {"energy", 5'000'000'000},
      {"temperature", 60},    {"sm_clock", 1395},        {"max_sm_clock", 1410},
      {"memory_clock", 1215}, {"clock_reasons", 0},      {"default_power_limit", 400'000}};
  std::map<std::string, nvmlReturn_t> failures;
  Clock::time_point energy_time = Clock::now();
  bool has_mig = false;
  bool is_lost = false;

  void settle_energy() {
    const auto elapsed = std::chrono::floor<std::chrono::milliseconds>(Clock::now() - energy_time);
    values["energy"] += values["power"] * static_cast<std::uint64_t>(elapsed.count()) / 1000;
    energy_time += elapsed;
  }
};

struct Setup {
  std::array<Gpu, max_gpus> gpus;
  std::vector<std::size_t> listed{0};
  std::map<std::string, nvmlReturn_t> failures;
  std::map<std::string, std::int64_t> calls;
  std::string blocked;
};

struct Machine {
  std::mutex mutex;
  std::condition_variable unblocked;
  Setup setup;
  std::map<std::pair<std::size_t, bool>, nvmlDevice_st> handles;
  int blocked_calls = 0;
  bool is_initialised = false;
};

Machine& machine() {
  static Machine* const self = [] {
    ::pthread_atfork([] { machine().mutex.lock(); }, [] { machine().mutex.unlock(); },
                     [] {
                       std::construct_at(&machine().unblocked);
                       machine().blocked_calls = 0;
                       machine().mutex.unlock();
                     });
    return new Machine;
  }();
  return *self;
}

Setup& setup() { return machine().setup; }
Gpu& gpu_numbered(int gpu) { return setup().gpus.at(static_cast<std::size_t>(gpu)); }

nvmlDevice_t handle_of(std::size_t gpu, bool is_instance) {
  return &machine().handles.try_emplace({gpu, is_instance}, gpu, is_instance).first->second;
}

std::string uuid_of(std::size_t gpu, bool is_instance) {
  const std::string byte = (is_instance ? "b" : "a") + std::to_string(gpu);
  std::string text = is_instance ? "MIG" : "GPU";
  for (const int bytes : {4, 2, 2, 2, 6}) {
    text += '-';
    for (int i = 0; i < bytes; ++i) text += byte;
  }
  return text;
}

template <typename Body>
nvmlReturn_t call(const std::string& name, Body body) {
  Lock lock{machine().mutex};
  ++setup().calls[name];
  ++setup().calls[""];
  ++machine().blocked_calls;
  machine().unblocked.wait(lock, [&] { return setup().blocked != name; });
  --machine().blocked_calls;
  if (const nvmlReturn_t failure = setup().failures[name]; failure != NVML_SUCCESS) return failure;
  return machine().is_initialised || name == "nvmlInit_v2" ? body() : NVML_ERROR_UNINITIALIZED;
}

template <typename Body>
nvmlReturn_t call_on(nvmlDevice_t device, const char* name, Body body) {
  return call(name, [&] {
    Gpu& gpu = setup().gpus.at(device->gpu);
    return gpu.is_lost ? NVML_ERROR_GPU_IS_LOST : body(gpu);
  });
}

/// Of a whole GPU: an instance has none.
template <typename Value>
nvmlReturn_t read_field(nvmlDevice_t device, const char* name, const std::string& field, Value* value) {
  return call_on(device, name, [&](Gpu& gpu) {
    if (device->is_instance || !gpu.values.contains(field)) return NVML_ERROR_INVALID_ARGUMENT;
    if (gpu.has_mig && field == "utilization") return NVML_ERROR_NOT_SUPPORTED;
    gpu.settle_energy();
    if (gpu.failures[field] == NVML_SUCCESS) *value = static_cast<Value>(gpu.values[field]);
    return gpu.failures[field];
  });
}

template <typename Memory>
nvmlReturn_t read_memory(nvmlDevice_t device, const char* name, std::uint64_t also_used, Memory* memory) {
  return call_on(device, name, [&](Gpu& gpu) {
    if (gpu.has_mig && !device->is_instance) return NVML_ERROR_NO_PERMISSION;
    memory->total = device->is_instance ? 5 * gib : gpu.values["memory_total"];
    memory->used = also_used + (device->is_instance ? gib : gpu.values["memory_used"]);
    memory->free = memory->total - memory->used + also_used - reserved_bytes;
    return gpu.failures[gpu.failures["memory_used"] != NVML_SUCCESS ? "memory_used" : "memory_total"];
  });
}

nvmlReturn_t copy_text(const std::string& text, char* buffer, unsigned size) {
  if (text.size() >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::memcpy(buffer, text.c_str(), text.size() + 1);
  return NVML_SUCCESS;
}

}  // namespace

extern "C" {

void stand_in_nvml_list(const int* gpus, int count) {
  const Lock lock{machine().mutex};
  setup().listed.assign(gpus, gpus + count);
}

void stand_in_nvml_set(int gpu, const char* field, std::uint64_t value) {
  const Lock lock{machine().mutex};
  gpu_numbered(gpu).settle_energy();
  gpu_numbered(gpu).values.at(field) = value;
}

void stand_in_nvml_fail(int gpu, const char* field, nvmlReturn_t error) {
  const Lock lock{machine().mutex};
  gpu_numbered(gpu).failures[field] = error;
}

void stand_in_nvml_enable_mig(int gpu) {
  const Lock lock{machine().mutex};
  gpu_numbered(gpu).has_mig = true;
}

void stand_in_nvml_play_wsl() {
  stand_in_nvml_fail_function("nvmlDeviceGetUtilizationRates", NVML_ERROR_NOT_SUPPORTED);
}

void stand_in_nvml_lose(int gpu) {
  const Lock lock{machine().mutex};
  gpu_numbered(gpu).is_lost = true;
}

void stand_in_nvml_fail_function(const char* function, nvmlReturn_t error) {
  const Lock lock{machine().mutex};
  setup().failures[function] = error;
}

void stand_in_nvml_block(const char* function) {
  const Lock lock{machine().mutex};
  setup().blocked = function;
  machine().unblocked.notify_all();
}

int stand_in_nvml_blocked_calls() {
  const Lock lock{machine().mutex};
  return machine().blocked_calls;
}

std::int64_t stand_in_nvml_calls(const char* function) {
  const Lock lock{machine().mutex};
  return setup().calls[function];
}

void stand_in_nvml_reset() {
  const Lock lock{machine().mutex};
  setup() = {};
  machine().unblocked.notify_all();
}

nvmlReturn_t nvmlInit_v2() {
  return call(__func__, [] {
    machine().is_initialised = true;
    return NVML_SUCCESS;
  });
}

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    case NVML_ERROR_NOT_FOUND: return "Not Found";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  return call(__func__, [&] {
    *count = static_cast<unsigned>(setup().listed.size());
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return call(__func__, [&] {
    if (index >= setup().listed.size()) return NVML_ERROR_INVALID_ARGUMENT;
    const std::size_t gpu = setup().listed[index];
    if (setup().gpus.at(gpu).is_lost) return NVML_ERROR_GPU_IS_LOST;
    *device = handle_of(gpu, false);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  return call(__func__, [&] {
    for (const std::size_t gpu : setup().listed) {
      if (setup().gpus.at(gpu).is_lost) return NVML_ERROR_GPU_IS_LOST;
      // The second is how drivers before R470 name an instance.
      const bool is_instance =
          setup().gpus.at(gpu).has_mig && (uuid == uuid_of(gpu, true) || uuid == "MIG-" + uuid_of(gpu, false) + "/1/0");
      if (!is_instance && uuid != uuid_of(gpu, false)) continue;
      *device = handle_of(gpu, is_instance);
      return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
  });
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned* is_instance) {
  return call_on(device, __func__, [&](Gpu&) {
    *is_instance = device->is_instance ? 1 : 0;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t instance, nvmlDevice_t* parent) {
  return call_on(instance, __func__, [&](Gpu&) {
    if (!instance->is_instance) return NVML_ERROR_INVALID_ARGUMENT;
    *parent = handle_of(instance->gpu, false);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  return call_on(device, __func__, [&](Gpu& gpu) {
    *current = *pending = gpu.has_mig ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return device->is_instance ? NVML_ERROR_INVALID_ARGUMENT : NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
  return call_on(device, __func__,
                 [&](Gpu&) { return copy_text(uuid_of(device->gpu, device->is_instance), uuid, size); });
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned size) {
  return call_on(device, __func__, [&](Gpu&) {
    return copy_text(std::string{"NVIDIA A100-SXM4-40GB"} + (device->is_instance ? " MIG 1g.5gb" : ""), name, size);
  });
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  rates->memory = 13;
  return read_field(device, __func__, "utilization", &rates->gpu);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return read_memory(device, __func__, reserved_bytes, memory);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  memory->reserved = reserved_bytes;
  return read_memory(device, __func__, 0, memory);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* power) {
  return read_field(device, __func__, "power", power);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* limit) {
  return read_field(device, __func__, "power_limit", limit);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned* limit) {
  return read_field(device, __func__, "default_power_limit", limit);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* energy) {
  return read_field(device, __func__, "energy", energy);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned* degrees) {
  return read_field(device, __func__, sensor == NVML_TEMPERATURE_GPU ? "temperature" : "", degrees);
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t* temperature) {
  if (temperature->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  const char* field = temperature->sensorType == NVML_TEMPERATURE_GPU ? "temperature" : "";
  return read_field(device, __func__, field, &temperature->temperature);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) {
  if (type == NVML_CLOCK_MEM) return read_field(device, __func__, "memory_clock", mhz);
  return read_field(device, __func__, type == NVML_CLOCK_SM ? "sm_clock" : "", mhz);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) {
  return read_field(device, __func__, type == NVML_CLOCK_SM ? "max_sm_clock" : "", mhz);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return read_field(device, __func__, "clock_reasons", reasons);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
