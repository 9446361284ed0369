// What is kept of a torch.profiler trace: 32 bytes for each event that matters, and each name once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/intervals.hpp"
#include "log/phases.hpp"

namespace stepwatch::importer {

/// What a span is to us. Each comment gives the meaning of its `number`.
enum class Role : std::uint8_t {
  step,           // the N of ProfilerStep#N
  phase,          // log::Phase
  scope,          // an index into `Trace::scope_names`
  operation,      // its autograd sequence number, if gradients were on
  backward_node,  // the sequence number of the operation that it differentiates
  backward_task,  // the engine's work around a node, which may be a wait
  zero_grad,
  host_collective,
  hand_over,    // between a pipeline's stages
  python_call,  // of a function or a module
  launch,       // any call of the GPU's runtime: its correlation id
  kernel,       // that of its launch. Copies are kernels too
  collective,   // the same, for a kernel that communicates
};

inline constexpr std::int64_t no_number = -1;

struct Span {
  Interval time;
  std::int64_t number = no_number;
  std::uint32_t track = 0;  ///< The same for all spans of a thread. For a kernel, its device.
  Role role = Role::operation;
  std::uint16_t name = 0;  ///< Of an operation, a phase, a call or a copy: an index into `Trace::names`.
};

inline std::optional<log::Phase> phase_of(const Span& span) {
  return span.role == Role::phase ? log::phase_numbered(static_cast<std::uint64_t>(span.number)) : std::nullopt;
}

template <typename... Roles>
bool is_phase_with(const Span& span, Roles... roles) {
  const auto phase = phase_of(span);
  return phase && has_role(*phase, roles...);
}

/// For sorting spans by their beginning, the outer one first.
inline std::pair<std::int64_t, std::int64_t> outer_first(const Span& span) {
  return {span.time.begin_ns, -span.time.end_ns};
}

inline bool is_backward(const Span& span) {
  return span.role == Role::backward_node || span.role == Role::backward_task;
}

struct Device {
  std::string name;
  std::int64_t memory_bytes = 0;
};

struct Group {
  std::string description;
  std::string backend;
  std::vector<std::int64_t> ranks;
};

struct Trace {
  std::vector<Span> spans;         ///< By their beginning, the outer one first.
  std::vector<Span> python_calls;  ///< None if there are too many.
  std::vector<std::string> names{1};
  std::vector<std::string> scope_names;
  std::map<std::int64_t, Device> devices;
  std::optional<std::int64_t> rank;
  std::optional<std::int64_t> world_size;
  std::vector<Group> groups;
  std::string host;
  std::int64_t base_unix_ns = 0;  ///< The wall clock at time zero.
};

}  // namespace stepwatch::importer
