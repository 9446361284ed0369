#include "measure/readings.hpp"

#include <algorithm>

namespace stepwatch::analysis {
namespace {

std::span<const Reading> readings_during(std::span<const Reading> readings, Interval time) {
  const auto first = std::ranges::upper_bound(readings, time.begin_ns, {}, &Reading::time_ns);
  return {first, std::ranges::upper_bound(first, readings.end(), time.end_ns, {}, &Reading::time_ns)};
}

}  // namespace

Interval measured_time(const Process& process) {
  const Timeline& timeline = process.timeline;
  return {.begin_ns = timeline.begin_ns(process.warmup), .end_ns = timeline.begin_ns(timeline.steps.size())};
}

std::span<const Reading> measured_readings(const Process& process, log::Gauge gauge) {
  return readings_during(process.timeline.readings(gauge), measured_time(process));
}

const Reading& nearest_reading(std::span<const Reading> readings, std::int64_t time_ns) {
  const auto later = std::ranges::lower_bound(readings, time_ns, {}, &Reading::time_ns);
  if (later == readings.begin()) return *later;
  const auto earlier = later - 1;
  return later == readings.end() || time_ns - earlier->time_ns < later->time_ns - time_ns ? *earlier : *later;
}

std::optional<double> peak_allocated_kib(const Timeline& timeline, std::size_t step) {
  // A reading that the host took before the GPU had finished the last step is placed right at this step's beginning.
  const Interval time{.begin_ns = timeline.begin_ns(step) - 1, .end_ns = timeline.steps[step].end_ns - 1};
  const auto allocated = readings_during(timeline.readings(log::Gauge::torch_allocated), time);
  if (allocated.empty()) return std::nullopt;
  double peak = std::ranges::max(allocated, {}, &Reading::value).value;

  // Where the running peak moved, it is this step's, unless steps without a reading lie in between.
  const std::span<const Reading> running = timeline.readings(log::Gauge::torch_peak_allocated);
  const std::int64_t previous_step_ns = timeline.begin_ns(step == 0 ? 0 : step - 1);
  for (const Reading& reading : readings_during(running, time)) {
    const Reading* before = &reading == running.data() ? nullptr : &reading - 1;
    const bool has_moved =
        before == nullptr ? step == 0 : before->value != reading.value && before->time_ns >= previous_step_ns;
    if (has_moved) peak = std::max(peak, reading.value);
  }
  return peak;
}

}  // namespace stepwatch::analysis
