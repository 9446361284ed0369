// What holds a loader back. It is judged by CPU time where it can be, which a busy host distorts least.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tuner/history.hpp"

namespace stepwatch::tuner {

enum class Bottleneck : std::uint8_t { none, cpu, io, ipc, startup };

std::string_view name_of(Bottleneck bottleneck);

// The benchmark's stages can come to this verdict too.
inline constexpr const char* ipc_headline = "Passing batches between processes limits the loader.";
inline constexpr const char* ipc_remedy =
    "Send less: tensors rather than arrays or objects, few of them, in a small dtype.";

/// What one batch costs.
struct BatchCost {
  double computing_s = 0;
  double asleep_s = 0;
  double packing_s = 0;   ///< The part of computing that copies samples into the batch.
  double transfer_s = 0;  ///< The CPU time that it takes more when a worker makes it.
};

/// `history` has a trial.
BatchCost batch_cost(const TrialHistory& history);

/// A setting that takes no more of anything than `given`, and whose batches come as fast as steps of `step_s`.
std::optional<Setting> cheaper_setting_keeps_up(const TrialHistory& history, const Setting& given, double step_s);

struct Diagnosis {
  Bottleneck bottleneck = Bottleneck::none;
  std::string headline;
  std::string evidence;
  std::string remedy;  ///< Beyond the settings.
};

/// Of the loader as it was `given`. `step_s` is zero if there is no consumer.
Diagnosis diagnose(const TrialHistory& history, const Setting& given, const Setting& chosen, double step_s);

}  // namespace stepwatch::tuner
