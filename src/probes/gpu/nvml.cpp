#include "probes/gpu/nvml.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <string_view>

#include "probes/gpu/shared_library.hpp"

namespace stepwatch::probes {
namespace {

constinit std::atomic<bool> process_is_exiting{false};
constinit std::atomic<bool> exit_is_watched{false};

template <typename Function, typename... Arguments>
int ask_nvml(Function* function, Arguments... arguments) {
  while (process_is_exiting.load())
    ::pause();  // The library may have been torn down. The thread ends with the process.
  return function == nullptr ? NvmlApi::function_not_found : function(arguments...);
}

template <typename Value, typename Function, typename... Arguments>
NvmlReading nvml_number(Function* function, Arguments... arguments) {
  Value value = 0;
  const int status = ask_nvml(function, arguments..., &value);
  return {.status = status, .value = value};
}

std::string nvml_text(int (*function)(NvmlApi::Device, char*, unsigned), NvmlApi::Device device) {
  std::array<char, NvmlApi::text_size + 1> text{};
  return ask_nvml(function, device, text.data(), NvmlApi::text_size) == NvmlApi::success ? text.data() : "";
}

NvmlApi nvml_functions(void* library) {
  NvmlApi api{};
  const auto find = [library](auto& function, auto... names) { find_function(library, function, {names...}); };
  find(api.init, "nvmlInit_v2");
  find(api.error_text, "nvmlErrorString");
  find(api.count, "nvmlDeviceGetCount_v2");
  find(api.by_index, "nvmlDeviceGetHandleByIndex_v2");
  find(api.by_uuid, "nvmlDeviceGetHandleByUUID");
  find(api.is_instance, "nvmlDeviceIsMigDeviceHandle");
  find(api.parent, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle");
  find(api.mig_mode, "nvmlDeviceGetMigMode");
  find(api.uuid, "nvmlDeviceGetUUID");
  find(api.name, "nvmlDeviceGetName");
  find(api.utilization, "nvmlDeviceGetUtilizationRates");
  find(api.memory, "nvmlDeviceGetMemoryInfo");
  find(api.memory_v2, "nvmlDeviceGetMemoryInfo_v2");
  find(api.power, "nvmlDeviceGetPowerUsage");
  find(api.power_limit, "nvmlDeviceGetEnforcedPowerLimit");
  find(api.default_power_limit, "nvmlDeviceGetPowerManagementDefaultLimit");
  find(api.energy, "nvmlDeviceGetTotalEnergyConsumption");
  find(api.temperature, "nvmlDeviceGetTemperature");
  find(api.temperature_v, "nvmlDeviceGetTemperatureV");
  find(api.clock, "nvmlDeviceGetClockInfo");
  find(api.max_clock, "nvmlDeviceGetMaxClockInfo");
  find(api.clock_reasons, "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons");
  return api;
}

}  // namespace

std::string uuid_text(const GpuUuid& uuid) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += digits[uuid[i] / 16U];
    text += digits[uuid[i] % 16U];
  }
  return text;
}

Nvml::Nvml() {
  // Not libnvidia-ml.so, which may be the toolkit's stub. That prints a banner.
  void* library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) throw NvmlError("NVML (libnvidia-ml.so.1, part of NVIDIA's driver) cannot be loaded");
  api_ = nvml_functions(library);
  if (const int status = ask_nvml(api_.init); status != NvmlApi::success) {
    throw NvmlError("NVML cannot start: " + error_text(status));
  }
  // Only now, so that it runs before any handler of the library's.
  if (!exit_is_watched.exchange(true)) std::atexit([] { process_is_exiting.store(true); });
}

std::vector<std::optional<NvmlGpu>> Nvml::gpus() const {
  const NvmlReading count = nvml_number<unsigned>(api_.count);
  if (!count.is_known()) throw NvmlError("NVML cannot count the GPUs: " + error_text(count.status));
  std::vector<std::optional<NvmlGpu>> all(count.value);
  for (unsigned index = 0; index < all.size(); ++index) {
    NvmlApi::Device device = nullptr;
    if (ask_nvml(api_.by_index, index, &device) == NvmlApi::success) all[index] = describe(device);
  }
  return all;
}

std::optional<NvmlGpu> Nvml::find(const std::string& uuid) const {
  NvmlApi::Device device = nullptr;
  if (ask_nvml(api_.by_uuid, uuid.c_str(), &device) != NvmlApi::success) return std::nullopt;
  return describe(device);
}

NvmlGpu Nvml::require(const GpuUuid& uuid) const {
  const std::string text = uuid_text(uuid);
  NvmlApi::Device device = nullptr;
  const int status = ask_nvml(api_.by_uuid, ("GPU-" + text).c_str(), &device);
  if (status == NvmlApi::success) return describe(device);
  if (auto instance = find("MIG-" + text)) return *instance;
  // A search by UUID fails if it passes any GPU that is lost.
  for (const std::optional<NvmlGpu>& gpu : gpus()) {
    if (gpu && gpu->uuid.ends_with(text)) return *gpu;
  }
  throw NvmlError("NVML cannot find the GPU that CUDA uses: " + error_text(status));
}

NvmlGpu Nvml::describe(NvmlApi::Device device) const {
  NvmlGpu gpu{.device = device, .board = device, .uuid = nvml_text(api_.uuid, device)};
  if (const NvmlReading answer = nvml_number<unsigned>(api_.is_instance, device);
      answer.is_known() && answer.value != 0) {
    gpu.is_mig = true;
    if (ask_nvml(api_.parent, device, &gpu.board) != NvmlApi::success) gpu.board = device;
  } else {
    // Under MIG, CUDA before 11.4 gives the parent's UUID.
    unsigned mode = 0;
    unsigned pending = 0;
    gpu.is_mig = ask_nvml(api_.mig_mode, device, &mode, &pending) == NvmlApi::success && mode == NvmlApi::mig_enabled;
  }
  return gpu;
}

NvmlReading Nvml::read(const NvmlGpu& gpu, log::Gauge gauge) const {
  using enum log::Gauge;
  switch (gauge) {
    case gpu_utilization: {
      NvmlApi::Utilization rates{};
      const int status = ask_nvml(api_.utilization, gpu.device, &rates);
      return {.status = status, .value = rates.gpu};
    }
    case gpu_memory_used: return memory_kib(gpu, false);
    case gpu_power: return nvml_number<unsigned>(api_.power, gpu.board);
    case gpu_energy: return nvml_number<NvmlApi::Wide>(api_.energy, gpu.board);
    case gpu_temperature: return temperature_c(gpu);
    case gpu_sm_clock: return nvml_number<unsigned>(api_.clock, gpu.board, NvmlApi::sm_clock);
    case gpu_memory_clock: return nvml_number<unsigned>(api_.clock, gpu.board, NvmlApi::memory_clock);
    case gpu_clock_reasons: return nvml_number<NvmlApi::Wide>(api_.clock_reasons, gpu.board);
    default: return {.status = NvmlApi::not_supported};
  }
}

NvmlReading Nvml::memory_kib(const NvmlGpu& gpu, bool total) const {
  // The older call counts what the driver reserves as used, which nvidia-smi doesn't.
  NvmlApi::MemoryV2 newer{};
  newer.version = NvmlApi::memory_version;
  if (ask_nvml(api_.memory_v2, gpu.device, &newer) == NvmlApi::success) {
    return {.value = (total ? newer.total : newer.used) / 1024};
  }
  NvmlApi::Memory older{};
  const int status = ask_nvml(api_.memory, gpu.device, &older);
  return {.status = status, .value = (total ? older.total : older.used) / 1024};
}

NvmlReading Nvml::temperature_c(const NvmlGpu& gpu) const {
  NvmlApi::Temperature newer{.version = NvmlApi::temperature_version, .sensor = NvmlApi::die_sensor, .degrees = 0};
  const int status = ask_nvml(api_.temperature_v, gpu.board, &newer);
  if (status == NvmlApi::success) return {.value = static_cast<std::uint64_t>(std::max(newer.degrees, 0))};
  // Old drivers have only this call. CUDA 13 deprecates it, so a new one may lack it.
  const NvmlReading older = nvml_number<unsigned>(api_.temperature, gpu.board, NvmlApi::die_sensor);
  return older.status == NvmlApi::function_not_found ? NvmlReading{.status = status} : older;
}

NvmlReading Nvml::memory_total_kib(const NvmlGpu& gpu) const { return memory_kib(gpu, true); }

NvmlReading Nvml::max_sm_clock_mhz(const NvmlGpu& gpu) const {
  return nvml_number<unsigned>(api_.max_clock, gpu.board, NvmlApi::sm_clock);
}

NvmlReading Nvml::power_limit_mw(const NvmlGpu& gpu) const {
  return nvml_number<unsigned>(api_.power_limit, gpu.board);
}

NvmlReading Nvml::default_power_limit_mw(const NvmlGpu& gpu) const {
  return nvml_number<unsigned>(api_.default_power_limit, gpu.board);
}

std::string Nvml::name(const NvmlGpu& gpu) const { return nvml_text(api_.name, gpu.device); }

std::string Nvml::explain(const NvmlGpu& gpu, int status) const {
  if (status == NvmlApi::gpu_is_lost) return "the GPU was lost: it fell off the bus, or stopped answering its driver";
  if (status == NvmlApi::function_not_found) return "this driver's NVML has no query for it";
  if (gpu.is_mig) return "NVML does not give it under MIG: " + error_text(status);
  if (status == NvmlApi::not_supported) return "NVML does not give it for this GPU, or on this platform (such as WSL)";
  return "NVML's query failed: " + error_text(status);
}

std::string Nvml::error_text(int status) const {
  const char* text = api_.error_text == nullptr ? nullptr : api_.error_text(status);
  return text == nullptr ? "error " + std::to_string(status) : text;
}

}  // namespace stepwatch::probes
