#include "measure/gpus.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

#include "base/wording.hpp"
#include "measure/gpu_waits.hpp"
#include "measure/readings.hpp"
#include "measure/summary.hpp"

namespace stepwatch::analysis {
namespace {

using log::Gauge;

/// A GPU's energy is its mean power times the steps' time, if samples cover this share of that time.
constexpr double sampled_energy_share = 0.5;

/// Every job waits for its batch to be copied. Less of the run than this says nothing.
constexpr double noted_wait_share = 0.02;
/// Less of the run hardly changes what the utilisation says.
constexpr double noted_unseen_share = 0.05;

constexpr double bytes_per_kib = 1024;
constexpr double watts_per_mw = 1e-3;
constexpr double share_per_percent = 0.01;
constexpr std::string_view mig_energy_reason = "A MIG instance shares its GPU's power with the other instances.";

std::optional<double> scaled(std::optional<double> value, double factor) {
  return value ? std::optional{*value * factor} : std::nullopt;
}

TimeMean mean_of(const Gpu& gpu, Gauge gauge) {
  TimeMean mean;
  for (const Process* user : gpu.users) {
    for_each_period(*user, gauge,
                    [&mean](const Reading& reading, double seconds) { mean.add(reading.value, seconds); });
  }
  return mean;
}

void raise_to_highest(std::optional<double>& highest, std::span<const Reading> readings) {
  for (const Reading& reading : readings) highest = std::max(highest.value_or(0), reading.value);
}

/// In mW. Unlike samples of the power, the counter misses nothing between two readings.
TimeMean power_by_counter(const Gpu& gpu) {
  TimeMean mean;
  for (const Process* user : gpu.users) {
    const auto readings = measured_readings(*user, Gauge::gpu_energy);
    for (std::size_t i = 1; i < readings.size(); ++i) {
      const double used_mj = readings[i].value - readings[i - 1].value;  // Negative if the driver was reloaded.
      const double seconds = to_seconds(readings[i].time_ns - readings[i - 1].time_ns);
      if (used_mj >= 0 && seconds > 0) mean.add(used_mj / seconds, seconds);
    }
  }
  return mean;
}

void add_power(const Gpu& gpu, GpuReport& report) {
  double users_s = 0;
  for (const Process* user : gpu.users)
    users_s += to_seconds(user->timeline.duration_ns(user->warmup, user->timeline.steps.size()));
  for (const TimeMean& power : {power_by_counter(gpu), mean_of(gpu, Gauge::gpu_power)}) {
    if (power.value().value_or(0) <= 0) continue;
    report.power_w = scaled(power.value(), watts_per_mw);
    if (power.seconds() < sampled_energy_share * users_s) continue;
    if (!report.is_mig) report.energy_j = scaled(report.power_w, gpu.measured_seconds());
    return;
  }
}

std::optional<std::map<std::string_view, double>> reason_shares(const Gpu& gpu) {
  const double sampled_s = mean_of(gpu, Gauge::gpu_clock_reasons).seconds();
  if (sampled_s <= 0) return std::nullopt;
  std::map<std::string_view, double> shares;
  for (const Process* user : gpu.users) {
    for_each_period(*user, Gauge::gpu_clock_reasons, [&](const Reading& reading, double seconds) {
      const auto mask = static_cast<std::uint64_t>(reading.value);
      for (std::size_t bit = 0; bit < clock_reason_names.size(); ++bit) {
        if (((mask >> bit) & 1U) != 0) shares[clock_reason_names[bit]] += seconds;
      }
    });
  }
  for (auto& [name, share] : shares) share /= sampled_s;
  return shares;
}

void add_sampled_figures(Gpu& gpu) {
  GpuReport& report = gpu.report;
  report.name = first_known(gpu.users, &ProcessProperties::gpu_name);
  report.host = first_known(gpu.users, &ProcessProperties::host);
  report.is_mig = first_known(gpu.users, &ProcessProperties::gpu_is_mig);
  report.memory_total_bytes = scaled(first_known(gpu.users, &ProcessProperties::gpu_memory_total_kib), bytes_per_kib);
  report.power_limit_w = scaled(first_known(gpu.users, &ProcessProperties::gpu_power_limit_mw), watts_per_mw);
  report.max_sm_clock_mhz = first_known(gpu.users, &ProcessProperties::gpu_max_sm_clock_mhz);

  report.utilization = scaled(mean_of(gpu, Gauge::gpu_utilization).value(), share_per_percent);
  report.temperature_c = mean_of(gpu, Gauge::gpu_temperature).value();
  report.sm_clock_mhz = mean_of(gpu, Gauge::gpu_sm_clock).value();
  report.memory_clock_mhz = mean_of(gpu, Gauge::gpu_memory_clock).value();
  report.throttle_reasons = reason_shares(gpu);
  std::optional<double> used_kib;
  for (const Process* user : gpu.users) raise_to_highest(used_kib, measured_readings(*user, Gauge::gpu_memory_used));
  report.memory_used_bytes = scaled(used_kib, bytes_per_kib);
  add_power(gpu, report);
}

std::string why_unsampled(const Gpu& gpu, std::optional<Gauge> gauge) {
  if (gauge) {
    std::string given =
        first_known(gpu.users, [&](const auto& known) { return known.why_unsampled[index_of(*gauge)]; });
    if (!given.empty()) return given;
  }
  if (gauge == Gauge::torch_peak_allocated) return "No backward pass of PyTorch was seen on the GPU.";
  if (auto failure = first_known(gpu.users, &ProcessProperties::gpu_failure); !failure.empty()) return failure;
  return gauge ? "Too few samples fell within the steps after warm-up. There are about two a second."
               : "NVML did not report it.";
}

void explain_gpu(const Gpu& gpu, bool is_one_of_many, std::map<std::string, std::string>& unknown) {
  const GpuReport& report = gpu.report;
  const auto explain = [&](std::string_view key, std::string_view reason) {
    const std::string where = is_one_of_many ? "On " + ranks_text(report.ranks) + ": " : "";
    unknown.try_emplace("gpus." + std::string{key}, where + std::string{reason});
  };
  if (report.name.empty()) explain("name", why_unsampled(gpu, std::nullopt));
  if (report.is_mig) explain("energy_j", mig_energy_reason);
  for (const GpuFigure& figure : gpu_figures) {
    if (!(report.*figure.value)) explain(figure.key, why_unsampled(gpu, figure.gauge));
  }
  if (!report.throttle_reasons) explain("throttle_reasons", why_unsampled(gpu, Gauge::gpu_clock_reasons));
}

/// A sampler that failed midway leaves figures that look whole.
void add_failure_note(std::span<const Gpu> gpus, Summary& summary) {
  std::set<std::int64_t> ranks;
  std::string reason;
  for (const Gpu& gpu : gpus) {
    const std::string failure = first_known(gpu.users, &ProcessProperties::gpu_failure);
    if (failure.empty() || !gpu.report.memory_used_bytes) continue;
    if (reason.empty()) reason = failure;
    ranks.insert(gpu.report.ranks.begin(), gpu.report.ranks.end());
  }
  if (ranks.empty()) return;
  summary.notes.push_back("The GPU figures of " + ranks_text(std::vector(ranks.begin(), ranks.end())) +
                          " cover only part of the run: " + reason);
}

/// The phases don't show it, since they give such a wait to the work that was waited for.
void add_wait_note(const Job& job, Summary& summary) {
  const auto waits = gpu_waits_of(job);
  if (!waits || waits->share < noted_wait_share) return;
  summary.notes.push_back("The host waits for the GPU for " + duration_text(waits->seconds) + " a step (" +
                          percent_text(waits->share) + " of the run), " + waits->longest_text() +
                          ". That costs only as far as it leaves the GPU idle.");
}

void add_unseen_note(std::span<const Gpu> gpus, Summary& summary) {
  double unseen_s = 0;
  double all_s = 0;
  for (const Gpu& gpu : gpus) {
    for (const Process* user : gpu.users) {
      const Timeline& timeline = user->timeline;
      unseen_s += to_seconds(timeline.properties.gpu_unseen_ns.value_or(0));
      all_s += to_seconds(timeline.duration_ns(0, timeline.steps.size()));
    }
  }
  if (all_s <= 0 || unseen_s < noted_unseen_share * all_s) return;
  summary.notes.push_back("For " + percent_text(std::min(unseen_s / all_s, 1.0)) +
                          " of the trace the GPU has work queued, but no kernel shows. That counts as busy: a trace "
                          "can lack the kernels of CUDA graphs, and has none of other processes.");
}

/// Returns why it can't, or else nothing.
std::string_view add_energy_per_sample(Summary& summary) {
  if (summary.gpus.empty()) return "No energy was recorded.";
  const auto& measured = summary.figures.measured;
  const double samples = measured ? measured->throughput.samples_per_s.value_or(0) * measured->seconds : 0;
  if (samples <= 0) return "No samples were counted after the warm-up.";
  double joules = 0;
  for (const GpuReport& gpu : summary.gpus) {
    if (!gpu.energy_j) return summary.unknown.at("gpus.energy_j");
    joules += *gpu.energy_j;
  }
  summary.joules_per_sample = joules / samples;
  return {};
}

}  // namespace

double Gpu::measured_seconds() const {
  std::vector<Interval> times;  // The users are on one host, so their wall clocks agree.
  for (const Process* user : users) {
    const Interval time = measured_time(*user);
    const std::int64_t origin_ns = user->timeline.unix_origin_ns();
    times.push_back({.begin_ns = origin_ns + time.begin_ns, .end_ns = origin_ns + time.end_ns});
  }
  std::ranges::sort(times, {}, &Interval::begin_ns);
  double seconds = 0;
  std::int64_t covered_ns = std::numeric_limits<std::int64_t>::min();
  for (const Interval& time : times) {
    if (time.end_ns <= covered_ns) continue;
    seconds += to_seconds(time.end_ns - std::max(time.begin_ns, covered_ns));
    covered_ns = time.end_ns;
  }
  return seconds;
}

bool Gpu::has_exact_utilization() const {
  return std::ranges::all_of(users,
                             [](const Process* user) { return user->timeline.properties.gpu_unseen_ns.has_value(); });
}

GpuReport Gpu::latest() const {
  GpuReport now = report;
  const auto take = [this](Gauge gauge, double unit, std::optional<double>& figure) {
    const std::span<const Reading> readings = users.back()->timeline.readings(gauge);
    if (!readings.empty()) figure = readings.back().value * unit;
  };
  take(Gauge::gpu_utilization, share_per_percent, now.utilization);
  take(Gauge::gpu_memory_used, bytes_per_kib, now.memory_used_bytes);
  take(Gauge::gpu_power, watts_per_mw, now.power_w);
  take(Gauge::gpu_temperature, 1, now.temperature_c);
  return now;
}

std::optional<GpuSpread> spread_of(std::span<const GpuReport> gpus, std::optional<double> GpuReport::* figure) {
  GpuSpread spread;
  for (const GpuReport& gpu : gpus) {
    const std::optional<double> value = gpu.*figure;
    if (!value) continue;
    if (spread.count == 0 || *value < spread.min) std::tie(spread.min, spread.lowest) = std::pair{*value, &gpu};
    if (spread.count == 0 || *value > spread.max) std::tie(spread.max, spread.highest) = std::pair{*value, &gpu};
    spread.sum += *value;
    ++spread.count;
  }
  return spread.count > 0 ? std::optional{spread} : std::nullopt;
}

std::vector<Gpu> gpus_of(const Job& job) {
  std::vector<Gpu> gpus;
  std::map<std::string_view, std::size_t> by_uuid;
  for (const Rank& rank : job.ranks) {
    std::map<std::size_t, std::optional<double>> allocated_kib;  // Ranks add up, but one rank's restarts don't.
    for (const Process& process : rank.processes) {
      const std::string_view uuid = process.timeline.properties.gpu_uuid;
      if (uuid.empty()) continue;
      const std::size_t index = by_uuid.try_emplace(uuid, gpus.size()).first->second;
      if (index == gpus.size()) gpus.emplace_back().report.uuid = uuid;
      gpus[index].users.push_back(&process);
      raise_to_highest(allocated_kib[index], process.timeline.readings(Gauge::torch_peak_allocated));
    }
    for (const auto& [index, kib] : allocated_kib) {
      GpuReport& report = gpus[index].report;
      report.ranks.push_back(rank.id);
      if (kib) report.peak_allocated_bytes = report.peak_allocated_bytes.value_or(0) + (*kib * bytes_per_kib);
    }
  }
  for (Gpu& gpu : gpus) add_sampled_figures(gpu);
  return gpus;
}

void add_gpus(const Job& job, std::span<const Gpu> gpus, Summary& summary) {
  for (const Gpu& gpu : gpus) {
    summary.gpus.push_back(gpu.report);
    explain_gpu(gpu, gpus.size() > 1, summary.unknown);
  }
  add_failure_note(gpus, summary);
  add_wait_note(job, summary);
  add_unseen_note(gpus, summary);
  if (const auto reason = add_energy_per_sample(summary); !reason.empty())
    summary.unknown["joules_per_sample"] = reason;
}

}  // namespace stepwatch::analysis
