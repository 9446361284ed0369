#include "probes/gpu/visible_gpus.hpp"

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace stepwatch::probes {
namespace {

using GpuList = std::vector<std::optional<NvmlGpu>>;

bool is_uuid_name(std::string_view name) { return name.starts_with("GPU-") || name.starts_with("MIG-"); }

/// CUDA reads as much of a number as there is: " 1abc" is 1.
std::optional<std::size_t> leading_index(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (text.starts_with('+')) text.remove_prefix(1);
  std::size_t index = 0;
  return std::from_chars(text.begin(), text.end(), index).ec == std::errc{} ? std::optional{index} : std::nullopt;
}

/// The first entry decides the form. One of another form ends the list, and a repeat empties it.
std::vector<std::string> visible_entries(std::string_view text) {
  const std::string_view prefix = is_uuid_name(text) ? text.substr(0, 4) : "";
  std::vector<std::string> entries;
  while (!text.empty()) {
    std::string entry{take_until(text, ',')};
    const std::optional<std::size_t> index = leading_index(entry);
    if (prefix.empty() ? !index : !entry.starts_with(prefix)) break;
    if (index) entry = std::to_string(*index);
    if (std::ranges::find(entries, entry) != entries.end()) return {};
    entries.push_back(entry);
  }
  return entries;
}

/// What the job's devices 0, 1, ... are called, if it has `count` of them. CUDA reads the variable only once, so if
/// that names too few, it has been changed since.
std::vector<std::string> names_of_devices(const GpuChoice& choice, std::size_t count) {
  std::vector<std::string> names = visible_entries(choice.visible.value_or(""));
  if (names.size() < count) names.clear();
  while (names.size() < count) names.push_back(std::to_string(names.size()));
  names.resize(count);
  return names;
}

std::vector<NamedGpu> gpus_of_cuda(const Nvml& nvml, const GpuChoice& choice, const std::vector<GpuUuid>& cuda_order) {
  std::vector<NamedGpu> gpus;
  for (const std::string& name : names_of_devices(choice, cuda_order.size())) {
    std::optional<NvmlGpu> gpu;
    try {
      gpu = nvml.require(cuda_order[gpus.size()]);
    } catch (const NvmlError&) {
      gpu.reset();  // The others can still be sampled.
    }
    gpus.push_back({.name = name, .gpu = gpu});
  }
  return gpus;
}

/// The GPUs that CUDA has told of take their indices, and the rest fill the gaps in NVML's order.
GpuList in_cuda_order(GpuList rest, const std::vector<NamedGpu>& known) {
  GpuList ordered(rest.size());
  for (const auto& [name, gpu] : known) {
    const std::optional<std::size_t> index = leading_index(name);
    if (!gpu || !index || *index >= ordered.size()) continue;
    ordered[*index] = gpu;
    std::erase_if(rest, [board = gpu->board](const auto& other) { return other && other->board == board; });
  }
  auto next = rest.begin();
  for (std::optional<NvmlGpu>& place : ordered) {
    if (!place && next != rest.end()) place = *next++;
  }
  return ordered;
}

std::optional<NvmlGpu> gpu_named(const Nvml& nvml, const GpuList& all, const std::string& name) {
  if (const auto index = leading_index(name)) return *index < all.size() ? all[*index] : std::nullopt;
  const auto matches = [&name](const std::optional<NvmlGpu>& gpu) { return gpu && gpu->uuid.starts_with(name); };
  return std::ranges::count_if(all, matches) == 1 ? *std::ranges::find_if(all, matches) : nvml.find(name);
}

/// What CUDA would make of the variable.
std::vector<NamedGpu> visible_gpus(const Nvml& nvml, const GpuList& all, const GpuChoice& choice) {
  std::vector<NamedGpu> gpus;
  if (!choice.visible) {
    for (const std::optional<NvmlGpu>& gpu : all) gpus.push_back({.name = std::to_string(gpus.size()), .gpu = gpu});
    return gpus;
  }
  for (const std::string& name : visible_entries(*choice.visible)) {
    const std::optional<NvmlGpu> gpu = gpu_named(nvml, all, name);
    if (!gpu && leading_index(name).value_or(all.size()) >= all.size()) break;
    const auto is_same = [&gpu](const NamedGpu& other) { return gpu && other.gpu && other.gpu->device == gpu->device; };
    if (std::ranges::any_of(gpus, is_same)) return {};
    gpus.push_back({.name = name, .gpu = gpu});
  }
  return gpus;
}

}  // namespace

bool is_gpu_name(std::string_view name) {
  return is_uuid_name(name) || (!name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos);
}

std::vector<NamedGpu> choose_gpus(const Nvml& nvml, const GpuChoice& choice, const std::vector<GpuUuid>& cuda_order) {
  std::vector<NamedGpu> known = gpus_of_cuda(nvml, choice, cuda_order);
  if (!choice.devices) return known.empty() ? visible_gpus(nvml, nvml.gpus(), choice) : known;
  const GpuList all = in_cuda_order(nvml.gpus(), known);
  std::vector<NamedGpu> gpus;
  for (const std::string& name : *choice.devices) gpus.push_back({.name = name, .gpu = gpu_named(nvml, all, name)});
  return gpus;
}

}  // namespace stepwatch::probes
