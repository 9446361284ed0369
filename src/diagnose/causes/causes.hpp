// The list of causes. Each is defined in the file of its name, beside this one; docs/contributing.md says how to add
// one.
#pragma once

#include <array>

#include "diagnose/cause.hpp"

namespace stepwatch::analysis::causes {

extern const Cause input_cpu, input_io, input_startup, input_wait, host_code, gc, checkpoint, optimizer, evaluation,
    recompile, model_code, padding, debug_mode, precision, recompute, cpu_contention, gil_contention, straggler,
    imbalance, communication, drift, stalls, gpu_starved, gpu_sync, gpu_throttle, memory_growth, crash, hang,
    generation, pipeline_bubble;

/// Those that are judged, in this order. It breaks ties: between findings that cost the same, and between two that
/// explain each other, of which the later stays. Of an attempt's failures, only the first that is found is reported.
inline constexpr std::array all{
    &input_cpu,    &input_io,      &input_startup, &input_wait,      &host_code,      &gc,
    &checkpoint,   &optimizer,     &evaluation,    &recompile,       &model_code,     &padding,
    &debug_mode,   &precision,     &recompute,     &cpu_contention,  &gil_contention, &straggler,
    &imbalance,    &communication, &drift,         &stalls,          &gpu_starved,    &gpu_sync,
    &gpu_throttle, &memory_growth, &generation,    &pipeline_bubble, &crash,          &hang};

}  // namespace stepwatch::analysis::causes
