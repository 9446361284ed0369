// What a recording does for NVIDIA's profilers, on request: NVTX ranges, and a capture range around some steps.
#pragma once

#include <memory>
#include <optional>

#include "log/step_range.hpp"
#include "record/observer.hpp"

namespace stepwatch::probes {

inline constexpr const char* nvtx_variable = "STEPWATCH_NVTX";
inline constexpr const char* profile_steps_variable = "STEPWATCH_PROFILE_STEPS";

struct NsightRequest {
  bool nvtx = false;
  std::optional<log::StepRange> profile_steps;
};

/// What the two variables ask for. Throws Error.
NsightRequest nsight_request();

/// For the recording that is about to open. Null if nothing is asked for.
std::shared_ptr<record::Observer> nsight_observer(const NsightRequest& request);

/// Whether the open recording makes a range of every scope, timer and phase.
bool has_ranges_for_all() noexcept;

}  // namespace stepwatch::probes
