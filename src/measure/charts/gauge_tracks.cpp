#include <algorithm>
#include <cmath>

#include "measure/charts/step_axis.hpp"

#include "base/sweeper.hpp"

namespace stepwatch::analysis {
namespace {

using log::Gauge;

/// Gauges are read a few times a second at most, so they need fewer bins than steps do.
constexpr std::size_t max_gauge_bins = 1500;
constexpr double gib_per_kib = 1.0 / (1024 * 1024);

struct TrackSource {
  Gauge gauge;
  std::string_view name;
  std::string_view unit;
  double scale = 1;
  bool is_total = false;  ///< Of microseconds so far. Its track is their rate.
};

constexpr auto track_sources = std::to_array<TrackSource>({
    {.gauge = Gauge::process_running, .name = "CPU, without loader workers", .unit = "cores", .is_total = true},
    {.gauge = Gauge::thread_queued, .name = "Waiting for a core", .unit = "%", .scale = 100, .is_total = true},
    {.gauge = Gauge::host_memory, .name = "Host memory", .unit = "GiB", .scale = gib_per_kib},
    {.gauge = Gauge::gpu_utilization, .name = "GPU utilisation", .unit = "%"},
    {.gauge = Gauge::gpu_memory_used, .name = "GPU memory", .unit = "GiB", .scale = gib_per_kib},
    {.gauge = Gauge::torch_allocated, .name = "PyTorch's tensors", .unit = "GiB", .scale = gib_per_kib},
    {.gauge = Gauge::gpu_power, .name = "GPU power", .unit = "W", .scale = 1e-3},
    {.gauge = Gauge::gpu_sm_clock, .name = "GPU clock", .unit = "MHz"},
});

struct TrackBin {
  double sum = 0;
  double ns = 0;
  float min = unknown_value;
  float max = unknown_value;

  void add(double value, std::int64_t for_ns) {
    sum += value * static_cast<double>(for_ns);
    ns += static_cast<double>(for_ns);
    min = std::fmin(min, static_cast<float>(value));
    max = std::fmax(max, static_cast<float>(value));
  }
};

/// A reading stands for the time since the one before it, and counts in each bin that this overlaps. The place
/// of `steps` is on the whole axis.
void add_readings(const TrackSource& source, const Timeline& timeline, const StepMatch& steps, std::size_t width,
                  std::span<TrackBin> bins) {
  const std::span<const Reading> readings = timeline.readings(source.gauge);
  std::size_t step = steps.index;
  const auto first = std::ranges::lower_bound(readings, timeline.begin_ns(step), {}, &Reading::time_ns);
  for (auto i = std::max<std::size_t>(static_cast<std::size_t>(first - readings.begin()), 1);
       i < readings.size() && step < steps.end_index();) {
    const Reading& before = readings[i - 1];
    const Reading& reading = readings[i];
    const std::size_t bin = (steps.place + (step - steps.index)) / width;
    const std::size_t end_step = steps.index + std::min(((bin + 1) * width) - steps.place, steps.count);
    const std::int64_t end_ns = timeline.begin_ns(end_step);
    const std::int64_t overlap_ns =
        std::min(reading.time_ns, end_ns) - std::max(before.time_ns, timeline.begin_ns(step));
    if (overlap_ns > 0) {
      const double rate = 1e3 * (reading.value - before.value) / static_cast<double>(reading.time_ns - before.time_ns);
      bins[bin].add(source.scale * (source.is_total ? std::max(rate, 0.0) : reading.value), overlap_ns);
    }
    if (reading.time_ns < end_ns) {
      ++i;
    } else {
      note_jump(width * sizeof(Step));
      step = end_step;
    }
  }
}

}  // namespace

void add_gauge_tracks(std::span<const AttemptOnAxis> attempts, Charts& charts) {
  charts.gauge_binning = binning_of(charts.steps, max_gauge_bins);
  for (const TrackSource& source : track_sources) {
    std::vector<TrackBin> bins(charts.gauge_binning.count);
    for (const AttemptOnAxis& attempt : attempts) {
      for (const Member& member : attempt.members) {
        for (StepMatch steps : attempt.alignment.matches(member)) {
          steps.place += attempt.range.place;
          add_readings(source, member.process->timeline, steps, charts.gauge_binning.width, bins);
        }
      }
    }
    if (std::ranges::all_of(bins, [](const TrackBin& bin) { return bin.ns == 0; })) continue;
    GaugeTrack& track = charts.gauges.emplace_back();
    track.name = source.name;
    track.unit = source.unit;
    for (const TrackBin& bin : bins) {
      track.mean.push_back(bin.ns > 0 ? static_cast<float>(bin.sum / bin.ns) : unknown_value);
      track.min.push_back(bin.min);
      track.max.push_back(bin.max);
    }
  }
}

}  // namespace stepwatch::analysis
