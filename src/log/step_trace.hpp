// What a closely traced step spent at each site, and in each of the model's modules.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/phases.hpp"

namespace stepwatch::log {

/// Modules of one class whose names differ only in an index, as `blocks.*.attention`. They are numbered from 1.
struct Module {
  std::uint32_t parent = 0;  ///< Its number is lower, and 0 for none.
  std::uint32_t count = 1;
  std::string name;
  std::string class_name;

  auto operator<=>(const Module&) const = default;
};

/// The value of a `module.N` property.
std::string module_text(const Module& module);
std::optional<Module> parse_module(std::string_view text);

/// The numbers are part of the file format.
enum class Pass : std::uint8_t {
  forward,    ///< Whatever is outside a backward pass.
  backward,   ///< The site is the one whose forward made the work.
  recompute,  ///< A forward that activation checkpointing runs again.
};

struct Cost {
  std::int64_t calls = 0;
  std::int64_t ns = 0;          ///< On a GPU, until both it and the host were through.
  std::int64_t gpu_ns = 0;      ///< Of that, after the host was.
  std::int64_t blocked_ns = 0;  ///< For which the host waited here until the GPU had done earlier work.

  Cost& operator+=(const Cost& other) {
    calls += other.calls;
    ns += other.ns;
    gpu_ns += other.gpu_ns;
    blocked_ns += other.blocked_ns;
    return *this;
  }
};

struct TraceEntry {
  std::uint32_t site = 0;  ///< Its callee is the operation, whose calls are counted. Without one, the line's runs are.
  std::uint32_t module = 0;
  Phase phase = Phase::other;
  Pass pass = Pass::forward;
  Cost cost;
};

struct StepTrace {
  std::int64_t added_ns = 0;        ///< What the tracing cost. The entries are without it.
  std::vector<TraceEntry> entries;  ///< None if it was given up.
};

/// The value of a `trace.N` property.
std::string trace_text(const StepTrace& trace);
StepTrace parse_step_trace(std::string_view text);
/// The beginning of such a value, which is that of the same trace if it had been given up.
std::string_view without_entries(std::string_view text);

/// `index_put` for `IndexPutBackward0`.
std::string operation_of_node(std::string_view node_name);

/// Drops the entries that hardly matter to their phase, to keep the log small. It reads no site, so the caller may
/// number only those that remain.
void keep_costliest(std::vector<TraceEntry>& entries);

}  // namespace stepwatch::log
