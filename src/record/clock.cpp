#include "record/clock.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <limits>
#include <string>
#include <utility>

#include "base/file.hpp"
#include "record/environment.hpp"

namespace stepwatch::record {
namespace {

bool counter_is_trusted() {
#ifdef __x86_64__
  // The kernel withdraws a counter that it has seen drift or differ between cores.
  const std::string sources = read_text("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  const bool kernel_agrees = sources.empty() || (" " + sources).find(" tsc ") != std::string::npos;
  constexpr unsigned power_management_leaf = 0x80000007;
  constexpr unsigned invariant_bit = 1U << 8U;
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(power_management_leaf, &unused, &unused, &unused, &features);
  return kernel_agrees && (features & invariant_bit) != 0;
#else
  return true;  // The architecture requires it of the generic timer.
#endif
}

}  // namespace

TickSource choose_tick_source() {
  const bool usable = environment("STEPWATCH_CLOCK") != "monotonic" && counter_is_trusted();
  return usable ? TickSource::counter : TickSource::monotonic;
}

ClockReading read_clocks(TickSource source, std::int64_t origin_ns) {
  // The tightest of a few brackets, in case the thread is preempted in one.
  ClockReading best;
  auto best_width = std::numeric_limits<std::uint64_t>::max();
  for (int attempt = 0; attempt < 3; ++attempt) {
    const std::uint64_t before = read_ticks(source);
    const std::int64_t ns = monotonic_ns();
    const std::uint64_t width = read_ticks(source) - before;
    if (width <= best_width) {
      best = {.ticks = before + (width / 2), .ns = ns - origin_ns};
      best_width = width;
    }
  }
  return best;
}

Calibration Calibrator::update(ClockReading now) {
  constexpr std::int64_t window_ns = 1'000'000'000;
  if (now.ticks > older_.ticks && now.ns > older_.ns) {
    ns_per_tick_ = static_cast<double>(now.ns - older_.ns) / static_cast<double>(now.ticks - older_.ticks);
  }
  if (now.ns - newer_.ns >= window_ns) older_ = std::exchange(newer_, now);
  return {.anchor = now, .ns_per_tick = ns_per_tick_};
}

}  // namespace stepwatch::record
