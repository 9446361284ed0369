// What the monitors share. None of them reads a clock: each event comes with its time.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace stepwatch::callbacks {

/// On the monotonic clock.
using Time = std::chrono::nanoseconds;

constexpr double in_seconds(Time time) { return std::chrono::duration<double>{time}.count(); }
constexpr double in_ms(Time time) { return std::chrono::duration<double, std::milli>{time}.count(); }

struct Metric {
  std::string tag;
  double value = 0;

  friend bool operator==(const Metric&, const Metric&) = default;
};

/// Empty when there is nothing to log. Every value is finite.
using Metrics = std::vector<Metric>;

/// As Python prints a float: 2.0, 0.25, 9.4e-05.
std::string python_float(double value);

/// Returns `value`. Throws std::invalid_argument, which names the argument, unless it is finite and above zero.
double require_positive(const char* name, double value);

}  // namespace stepwatch::callbacks
