#include "runs/thinning.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <ranges>
#include <span>
#include <tuple>

#include "base/text.hpp"
#include "measure/readings.hpp"

namespace stepwatch::analysis {
namespace {

/// Appends the one or two readings that stand for `bin`, which follows the last of `kept`.
void keep_bin(log::Gauge gauge, std::span<const Reading> bin, SpillVector<Reading>& kept) {
  using enum log::Gauge;
  switch (gauge) {
    case gpu_memory_used:
    case torch_allocated:
    case torch_peak_allocated:
    case worker_private_memory:
    case worker_resident_memory:
    case host_reserved:
    case host_memory: {
      const auto [floor, peak] = std::ranges::minmax_element(bin, {}, &Reading::value);
      kept.push_back(*std::min(floor, peak));
      kept.push_back(*std::max(floor, peak));
      break;
    }
    case gpu_utilization:
    case gpu_power:
    case gpu_temperature: {
      TimeMean mean;
      // The reading before the bin begins its first period.
      for_each_period({bin.data() - 1, bin.size() + 1},
                      [&mean](const Reading& reading, double seconds) { mean.add(reading.value, seconds); });
      kept.push_back({.time_ns = bin.back().time_ns, .value = mean.value().value_or(bin.back().value)});
      break;
    }
    default: kept.push_back(bin.back());  // Totals; and clocks, which must stay paired with their reasons.
  }
}

class SiteWeights {
 public:
  /// Other threads and workers run meanwhile, so only the training thread's weights add up to the whole.
  void add(std::uint32_t site, double weight, bool is_of_training) {
    total_ += is_of_training ? weight : 0;
    if (site >= log::max_sites) return;
    if (site >= by_site_.size()) by_site_.resize(site + 1);
    by_site_[site] += weight;
  }
  [[nodiscard]] double share(std::uint32_t site) const {
    return site < by_site_.size() && total_ > 0 ? by_site_[site] / total_ : 0;
  }

 private:
  std::vector<double> by_site_;
  double total_ = 0;
};

/// Without their modules, and with one entry for all the sites that are gone.
std::vector<log::TraceEntry> summed_by_site(std::span<const log::TraceEntry> entries,
                                            const ProcessProperties& process) {
  constexpr std::uint32_t no_site = std::numeric_limits<std::uint32_t>::max();
  std::map<std::tuple<std::uint32_t, log::Phase, log::Pass>, log::Cost> costs;
  for (const auto& [site, module, phase, pass, cost] : entries) {
    costs[{process.sites.contains(site) ? site : no_site, phase, pass}] += cost;
  }
  std::vector<log::TraceEntry> sums;
  sums.reserve(costs.size());
  for (const auto& [key, cost] : costs) {
    const auto [site, phase, pass] = key;
    sums.push_back({.site = site, .phase = phase, .pass = pass, .cost = cost});
  }
  return sums;
}

}  // namespace

void thin_readings(Timeline& timeline, std::size_t max_count) {
  for (std::size_t i = 0; i < log::gauge_count; ++i) {
    const std::span<const Reading> all = timeline.gauges[i];
    if (all.size() <= std::max<std::size_t>(max_count, 2)) continue;
    const std::span<const Reading> inner = all.subspan(1, all.size() - 2);
    const std::size_t bins = std::clamp<std::size_t>(max_count / 2, 1, inner.size());
    SpillVector<Reading> kept{all.front()};
    for (std::size_t s = 0; s < bins; ++s) {
      const std::size_t begin = s * inner.size() / bins;
      keep_bin(static_cast<log::Gauge>(i), inner.subspan(begin, ((s + 1) * inner.size() / bins) - begin), kept);
    }
    kept.push_back(all.back());
    kept.shrink_to_fit();
    timeline.gauges[i] = std::move(kept);
  }
}

void thin_traces(log::Properties& properties) {
  constexpr std::size_t kept_traces = 2;
  std::map<std::uint64_t, std::string*, std::greater<>> latest_first;
  for (auto& [key, text] : properties) {
    if (!key.starts_with(log::key::trace_prefix) || log::without_entries(text) == text) continue;
    const auto number = parse_number<std::uint64_t>(std::string_view{key}.substr(log::key::trace_prefix.size()));
    if (number) latest_first[*number] = &text;
  }
  for (std::string* text : latest_first | std::views::values | std::views::drop(kept_traces)) {
    text->resize(log::without_entries(*text).size());
  }
}

void thin_sites(Timeline& timeline) {
  constexpr double min_site_share = 0.01;
  ProcessProperties& properties = timeline.properties;
  SiteWeights sampled;
  for (const Sample& sample : timeline.samples) {
    sampled.add(sample.stack.site, sample.stack.weight_ms, sample.stack.origin == log::Origin::training);
  }
  SiteWeights traced;
  for (const auto& [number, trace] : properties.traces) {
    for (const log::TraceEntry& entry : trace.entries) traced.add(entry.site, static_cast<double>(entry.cost.ns), true);
  }
  std::erase_if(properties.sites, [&](const auto& numbered) {
    const std::uint32_t site = numbered.first;
    return std::max(sampled.share(site), traced.share(site)) < min_site_share && site != properties.anomaly_switch;
  });
  for (auto& [number, trace] : properties.traces) trace.entries = summed_by_site(trace.entries, properties);
  properties.modules.clear();
  properties.surveys.clear();
  timeline.has_few_sites = true;
}

}  // namespace stepwatch::analysis
