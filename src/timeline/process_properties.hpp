// What a log says about its process, parsed once. docs/reference/log-format.md describes each property.
// Text is empty, and an optional has no value, where the log is silent or damaged.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "log/collective.hpp"
#include "log/excess.hpp"
#include "log/flops.hpp"
#include "log/gauges.hpp"
#include "log/gpu_wait.hpp"
#include "log/job_failure.hpp"
#include "log/properties.hpp"
#include "log/site.hpp"
#include "log/step_trace.hpp"

namespace stepwatch::analysis {

/// More than any job has of ranks, cores or threads, and few enough to multiply. A damaged log can't exceed it.
inline constexpr std::int64_t max_resource_count = log::max_ranks;

/// What could make its update quicker.
enum class OptimizerKind : std::uint8_t { stock, fusable, custom };

/// How a launcher saw a process on its host end.
struct SeenExit {
  std::optional<int> wait_status;
  bool is_after_stop = false;  ///< The launcher had been told to stop by then.
  bool is_after_oom_kill = false;
};

/// In bytes, as the job's first steps showed them.
struct TensorBytes {
  std::optional<double> parameters;
  std::optional<double> trained;  ///< Those of the parameters that get a gradient.
  std::optional<double> gradients;
  std::optional<double> optimizer;
  std::optional<double> activations;
  std::optional<double> resident;  ///< All that the process held on the host before its first forward.
};

/// The variable that grew most while memory did.
struct LeakingVariable {
  std::string name;
  bool keeps_graphs = false;
  std::optional<double> max_bytes;   ///< If the container has a fixed capacity.
  std::vector<std::uint32_t> sites;  ///< Whose source adds to it, the likeliest first. Some may never run.
};

/// How many the models had in the first step, and at the latest look.
struct ModuleHooks {
  std::uint64_t first = 0;
  std::uint64_t latest = 0;
  std::optional<std::uint32_t> site;  ///< The function that most of them are.
};

struct Denormals {
  double share = 0;
  bool is_in_optimizer = false;  ///< Of its state, or else of the parameters.
};

/// A statement of the job's loop that does a phase's work, though no hook sees it.
struct PhaseLines {
  log::Phase phase = log::Phase::other;
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::string callee;  ///< If only its calls of that function do.
  std::string file;
};

/// What to write in the job in order to make a change for good.
struct Edit {
  std::string call;  ///< If `code` is an argument of that.
  std::string code;
  std::string where;  ///< Empty if the job has no code of its own.

  bool operator==(const Edit&) const = default;
};

/// A change that `run --apply` asked for.
struct Applied {
  std::string setting;
  std::string value;
  std::vector<Edit> edits;  ///< None if it changed nothing.
  std::string refusal;      ///< Why it was left out in some place, if it was.

  [[nodiscard]] std::string why_not() const {
    return refusal.empty() ? "the job has nothing for it to change" : refusal;
  }
};

struct ProcessProperties {
  bool is_launcher = false;
  bool is_imported = false;
  bool is_past_warmup = false;  ///< A profiler's schedule has skipped it.
  std::string command;
  std::string host;
  std::optional<std::int64_t> pid;
  std::optional<std::int64_t> origin_unix_ns;

  std::optional<std::int64_t> rank;
  // Counts are at least 1.
  std::optional<std::int64_t> world_size;
  std::int64_t local_size = 1;
  std::optional<std::int64_t> usable_cpus;
  std::optional<std::int64_t> threads;
  std::optional<std::int64_t> usable_memory_kib;

  std::map<std::string, std::string> versions;  ///< By package.
  log::Properties setup;
  std::string optimizer;
  OptimizerKind optimizer_kind = OptimizerKind::stock;
  log::Flops flops;
  TensorBytes memory;
  std::optional<LeakingVariable> leak;
  Denormals denormals;
  std::optional<double> embedded_tokens;  ///< That the model looked up for its first backward pass.
  double graph_nodes = 0;                 ///< Of that pass.
  ModuleHooks module_hooks;
  std::string sharding;
  std::vector<PhaseLines> phase_lines;
  std::vector<Applied> applied;

  // By their numbers.
  std::map<std::uint16_t, log::ProcessGroup> groups;
  std::map<std::uint32_t, log::Site> sites;
  std::map<std::uint32_t, log::Module> modules;
  std::map<std::uint64_t, log::StepTrace> traces;
  std::map<std::uint64_t, log::StepSurvey> surveys;
  std::map<std::uint32_t, double> startup_ms;   ///< By site.
  std::optional<std::uint32_t> anomaly_switch;  ///< The site that turned anomaly detection on.

  std::string gpu_uuid;
  std::string gpu_name;
  bool gpu_is_mig = false;
  std::optional<std::int64_t> gpu_memory_total_kib;
  std::optional<std::int64_t> gpu_max_sm_clock_mhz;
  std::optional<std::int64_t> gpu_power_limit_mw;
  std::optional<std::int64_t> gpu_default_power_limit_mw;
  // From a trace's kernels.
  std::optional<std::int64_t> gpu_unseen_ns;
  std::vector<std::pair<log::GpuWait, log::StepTimes>> gpu_waits;

  // What could not be recorded, and why.
  std::string gpu_failure;
  std::string device_time_failure;
  std::string stacks_failure;
  std::string workers_failure;
  std::string why_untraced;
  std::array<std::string, log::gauge_count> why_unsampled;
  std::array<std::string, log::phase_count> why_unhooked;
  bool is_unprotected = false;  ///< Its rings were not in shared memory.
  bool reached_size_limit = false;

  std::optional<log::Status> ending;
  std::int64_t end_ns = 0;
  std::string ending_detail;  ///< The type of an exception, or how a launcher's command ended.
  std::string exception_message;
  std::optional<log::Phase> exception_phase;
  std::optional<log::ThreadStack> exception_stack;
  std::optional<log::Stall> stall;
  std::vector<log::ThreadStack> stall_stacks;
  std::optional<std::int64_t> collective_timeout_ms;

  // Of a launcher. The maps are by process id.
  bool was_told_to_stop = false;
  std::map<std::int64_t, SeenExit> seen_exits;
  std::map<std::int64_t, bool> stop_is_overdue;  ///< For each process that is stopped, as by SIGSTOP.

  /// Empty if it wasn't recorded.
  [[nodiscard]] std::string_view setting(std::string_view key) const { return log::text_of(setup, key); }
  [[nodiscard]] bool is_set(std::string_view key) const { return setting(key) == "true"; }
  /// Whether the hardware is known to have instructions for that number format.
  [[nodiscard]] bool is_native(std::string_view dtype) const;

  /// Null if the log hasn't it.
  [[nodiscard]] const log::Site* site(std::uint32_t number) const {
    const auto found = sites.find(number);
    return found == sites.end() ? nullptr : &found->second;
  }
  [[nodiscard]] std::optional<std::string> where(std::optional<std::uint32_t> number) const {
    const log::Site* const found = number ? site(*number) : nullptr;
    return found == nullptr ? std::nullopt : std::optional{found->where()};
  }
  [[nodiscard]] const log::Site* caller(const log::Site& of) const { return of.caller ? site(*of.caller) : nullptr; }
  [[nodiscard]] const log::Module* module(std::uint32_t number) const {
    const auto found = modules.find(number);
    return found == modules.end() ? nullptr : &found->second;
  }

  [[nodiscard]] const log::ProcessGroup* group(std::uint16_t number) const {
    const auto found = groups.find(number);
    return found == groups.end() ? nullptr : &found->second;
  }
  /// The largest that has the role, unless it has only one rank.
  [[nodiscard]] const log::ProcessGroup* group_for(log::GroupRole role) const;
  [[nodiscard]] std::size_t ranks_for(log::GroupRole role) const {
    const log::ProcessGroup* const found = group_for(role);
    return found == nullptr ? 1 : found->size();
  }

  /// A log has the number of usable cores but not which they are, so the ranks of a host are taken to share them.
  [[nodiscard]] std::int64_t cores_per_rank() const {
    return std::max<std::int64_t>(usable_cpus.value_or(1) / local_size, 1);
  }
};

ProcessProperties parse_properties(const log::Properties& properties);

}  // namespace stepwatch::analysis
