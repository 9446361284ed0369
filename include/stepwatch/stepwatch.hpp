// Record where a training job's time goes. Every function may be called from any thread.
//
//   stepwatch::Recording recording{"runs/a"};
//   for (const auto& batch : batches) {
//     { STEPWATCH_SCOPE("forward"); /* ... */ }
//     stepwatch::step({.samples = 32});
//   }
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "stepwatch/detail/hot_path.hpp"
#include "stepwatch/error.hpp"

struct CUstream_st;  // NOLINT(readability-identifier-naming): what cudaStream_t and CUstream point to.

namespace stepwatch {

/// Records this process for as long as it lives. There is at most one at a time.
class Recording {
 public:
  /// Records into `directory`, by default a new one in `stepwatch-runs/`. Processes with the same `run_id`
  /// share a directory. Throws `Error` if it can't be used. Under `stepwatch run` it records into that run too, and
  /// only there if it has no arguments or its directory can't be used.
  explicit Recording(const std::filesystem::path& directory = {}, std::string_view run_id = {});
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// The run that is being written. Empty if STEPWATCH_DISABLE turned recording off, or the disk has failed.
  [[nodiscard]] const std::filesystem::path& directory() const noexcept { return directory_; }

 private:
  std::filesystem::path directory_;
  int exceptions_at_start_;
};

/// A scope's name. Making one takes a lock, so make it once; it serves every recording.
class Name {
 public:
  explicit Name(std::string_view text);

 private:
  friend class Scope;
  friend class DeviceScope;
  std::uint64_t word_;
};

/// Times its own lifetime, on the thread that made it. A scope named like a phase counts as that phase.
class Scope {
 public:
  explicit Scope(Name name) noexcept : word_(name.word_) { detail::begin_scope(word_); }
  ~Scope() { detail::end_scope(word_); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  std::uint64_t word_;
};

/// A scope that is also timed on the GPU, between two events on `stream`. It costs microseconds, and never
/// synchronises. Without a current CUDA context it is a plain scope.
class DeviceScope {
 public:
  explicit DeviceScope(Name name, CUstream_st* stream = nullptr) noexcept;
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  std::uint64_t word_;
  CUstream_st* stream_;
};

/// What this rank did in one step.
struct StepCounts {
  // The braces let callers leave members out without a compiler warning.
  // NOLINTBEGIN(readability-redundant-member-init)
  std::optional<std::uint64_t> samples{};
  std::optional<std::uint64_t> tokens{};
  std::optional<std::uint64_t> index{};  ///< This step's number, in a resumed run. Later steps count on.
  // NOLINTEND(readability-redundant-member-init)
};

/// Ends a step.
void step(const StepCounts& counts = {}) noexcept;

/// Gives this rank's FLOPs in one step, for MFU, in this and later recordings. `dtype` (fp32, tf32, fp16, bf16 or
/// fp8) picks the GPU's dense peak from a table, unless `peak_tflops` gives it. Throws `Error`.
void set_flops(double per_step, std::string_view dtype = "bf16", std::optional<double> peak_tflops = {});

}  // namespace stepwatch

#define STEPWATCH_DETAIL_JOIN(a, b) a##b
#define STEPWATCH_DETAIL_LOCAL(prefix, number) STEPWATCH_DETAIL_JOIN(prefix, number)
#define STEPWATCH_DETAIL_SCOPE(type, number, name, ...)                                    \
  static const ::stepwatch::Name STEPWATCH_DETAIL_LOCAL(stepwatch_name_, number){"" name}; \
  const ::stepwatch::type STEPWATCH_DETAIL_LOCAL(stepwatch_scope_, number) {               \
    STEPWATCH_DETAIL_LOCAL(stepwatch_name_, number), __VA_ARGS__                           \
  }

/// Times the rest of the block under a string literal. Define STEPWATCH_NO_SCOPES to compile it away.
#ifdef STEPWATCH_NO_SCOPES
#define STEPWATCH_SCOPE(name) static_cast<void>(0)
#define STEPWATCH_DEVICE_SCOPE(name, stream) static_cast<void>(0)
#else
#define STEPWATCH_SCOPE(name) STEPWATCH_DETAIL_SCOPE(Scope, __COUNTER__, name, )
#define STEPWATCH_DEVICE_SCOPE(name, stream) STEPWATCH_DETAIL_SCOPE(DeviceScope, __COUNTER__, name, stream)
#endif
