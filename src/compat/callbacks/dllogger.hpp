// The two lines that NVIDIA's DLLogger writes for metrics at step `()`.
#pragma once

#include <chrono>
#include <string>

#include "compat/callbacks/metrics.hpp"

namespace stepwatch::callbacks {

using WallTime = std::chrono::sys_time<std::chrono::microseconds>;

// Tags are written as they are, so they must need no escaping. Neither line ends in a newline.
std::string dllogger_file_line(const Metrics& metrics, WallTime now, WallTime start);
std::string dllogger_stdout_line(const Metrics& metrics, WallTime now);

}  // namespace stepwatch::callbacks
