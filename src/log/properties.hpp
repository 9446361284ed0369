// Facts about a process, as text under a key. A later value replaces an earlier one.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace stepwatch::log {

using Properties = std::map<std::string, std::string, std::less<>>;

/// More than any job has. It bounds what a damaged log or trace can claim.
inline constexpr std::int64_t max_ranks = 1 << 20;

/// docs/reference/log-format.md says what each holds.
namespace key {
inline constexpr const char* role = "role";
inline constexpr const char* command = "command";
inline constexpr const char* imported_from = "imported_from";
inline constexpr const char* unscheduled = "unscheduled";
inline constexpr const char* host = "host";
inline constexpr const char* pid = "pid";
inline constexpr const char* origin_unix_ns = "origin_unix_ns";
inline constexpr const char* ring = "ring";
inline constexpr const char* unprotected = "unprotected";
inline constexpr const char* rank = "rank";
inline constexpr const char* world_size = "world_size";
inline constexpr const char* local_size = "local_size";
inline constexpr const char* usable_cpus = "usable_cpus";
inline constexpr const char* usable_memory_kib = "usable_memory_kib";
inline constexpr const char* threads = "threads";
inline constexpr const char* optimizer = "optimizer";
inline constexpr const char* optimizer_kind = "optimizer_kind";
inline constexpr const char* size_limit_reached = "size_limit_reached";
inline constexpr const char* ending = "ending";
inline constexpr const char* ending_detail = "ending_detail";
inline constexpr const char* end_ns = "end_ns";
inline constexpr const char* gpu_uuid = "gpu.uuid";
inline constexpr const char* gpu_name = "gpu.name";
inline constexpr const char* gpu_is_mig = "gpu.is_mig";
inline constexpr const char* gpu_memory_total_kib = "gpu.memory_total_kib";
inline constexpr const char* gpu_max_sm_clock_mhz = "gpu.max_sm_clock_mhz";
inline constexpr const char* gpu_power_limit_mw = "gpu.power_limit_mw";
inline constexpr const char* gpu_default_power_limit_mw = "gpu.default_power_limit_mw";
inline constexpr const char* gpu_failure = "gpu.failure";
inline constexpr const char* gpu_unseen_ns = "gpu.unseen_ns";
inline constexpr std::string_view gpu_wait_prefix = "gpu.wait.";
inline constexpr const char* device_time_failure = "device_time_failure";
inline constexpr const char* flops_per_step = "flops_per_step";
inline constexpr const char* flops_dtype = "flops_dtype";
inline constexpr const char* peak_flops = "peak_flops";
inline constexpr const char* startup = "startup";
inline constexpr const char* anomaly_switch = "anomaly_switch";
inline constexpr const char* untraced = "untraced";
inline constexpr const char* workers_failure = "workers_failure";
inline constexpr const char* denormals = "denormals";
inline constexpr const char* first_module_hooks = "module_hooks.first";
inline constexpr const char* module_hooks = "module_hooks";
inline constexpr const char* module_hooks_site = "module_hooks.site";
inline constexpr const char* embedded_tokens = "embedded_tokens";
inline constexpr const char* graph_nodes = "graph_nodes";
inline constexpr const char* leak = "leak";
inline constexpr const char* leak_limit = "leak_limit";
inline constexpr const char* sharding = "sharding";
inline constexpr std::string_view apply_prefix = "apply.";
inline constexpr std::string_view apply_edits_prefix = "apply_edits.";
inline constexpr std::string_view apply_refusal_prefix = "apply_refusal.";
inline constexpr std::string_view group_prefix = "group.";
inline constexpr std::string_view phase_lines_prefix = "phase_lines.";
inline constexpr std::string_view leak_site_prefix = "leak_site.";
inline constexpr std::string_view memory_prefix = "memory.";
inline constexpr std::string_view setup_prefix = "setup.";
inline constexpr std::string_view survey_prefix = "survey.";
inline constexpr std::string_view site_prefix = "site.";
inline constexpr std::string_view source_prefix = "source.";
inline constexpr std::string_view module_prefix = "module.";
inline constexpr std::string_view trace_prefix = "trace.";
inline constexpr std::string_view unsampled_prefix = "unsampled.";
inline constexpr std::string_view version_prefix = "version.";
inline constexpr std::string_view unhooked_prefix = "unhooked.";
}  // namespace key

inline constexpr const char* launcher_role = "launcher";

enum class Status : std::uint8_t { finished, running, failed, killed };

constexpr const char* name_of(Status status) {
  switch (status) {
    case Status::finished: return "finished";
    case Status::running: return "running";
    case Status::failed: return "failed";
    case Status::killed: break;
  }
  return "killed";
}

/// Empty if there is no such key.
inline std::string_view text_of(const Properties& properties, std::string_view key) {
  const auto found = properties.find(key);
  return found == properties.end() ? std::string_view{} : found->second;
}

inline std::optional<std::int64_t> integer_of(const Properties& properties, std::string_view key) {
  return parse_integer(text_of(properties, key));
}

/// How the process ended, if its log says.
inline std::optional<Status> ending_of(const Properties& properties) {
  for (const Status status : {Status::finished, Status::failed, Status::killed}) {
    if (text_of(properties, key::ending) == name_of(status)) return status;
  }
  return std::nullopt;
}

}  // namespace stepwatch::log
