#include "measure/setup.hpp"

#include <cmath>
#include <utility>

#include "base/statistics.hpp"
#include "base/sweeper.hpp"

namespace stepwatch::analysis {
namespace {

/// It shows a change in accumulation, and the batch size of a job without a loader.
void add_samples_per_step(const Timeline& timeline, Setup& setup) {
  std::vector<double> counts;
  constexpr std::size_t max_counts = 1001;
  for (std::size_t i = 0; i < timeline.steps.size(); i += (timeline.steps.size() / max_counts) + 1) {
    note_jump(timeline.steps.size() / max_counts * sizeof(Step));
    if (const Count samples = timeline.steps[i].counts.samples; samples.is_known()) counts.push_back(samples.or_zero());
  }
  if (!counts.empty()) setup["samples_per_step"].insert(std::to_string(std::llround(percentile(counts, 50))));
}

void add_settings(const Timeline& timeline, Setup& setup) {
  const ProcessProperties& properties = timeline.properties;
  for (const auto& [name, value] : properties.setup) setup[name].insert(value);
  for (const auto& [package, version] : properties.versions) setup["version." + package].insert(version);
  for (const auto& [name, text] : {std::pair{"gpu.name", properties.gpu_name}, {"optimizer", properties.optimizer}}) {
    if (!text.empty()) setup[name].insert(text);
  }
  for (const auto& [name, number] : {std::pair{"usable_cpus", properties.usable_cpus},
                                     {"threads", properties.threads},
                                     {"gpu.power_limit_mw", properties.gpu_power_limit_mw}}) {
    if (number) setup[name].insert(std::to_string(*number));
  }
  if (const auto& loader = timeline.loader) {
    setup["num_workers"].insert(std::to_string(loader->workers));
    if (loader->batch_size) setup["batch_size"].insert(std::to_string(*loader->batch_size));
  }
  setup["timed_on"].insert(timeline.has_device_time ? "device" : "host");
  add_samples_per_step(timeline, setup);
}

}  // namespace

Setup setup_of(const Job& job) {
  Setup setup;
  std::set<std::string_view> hosts;  // Only their number: in CI their names differ every time.
  for (const Rank& rank : job.ranks) {
    hosts.insert(rank.processes.back().timeline.properties.host);
    for (const Process& process : rank.processes) add_settings(process.timeline, setup);
  }
  setup["ranks"].insert(std::to_string(world_size_of(job)));
  setup["hosts"].insert(std::to_string(hosts.size()));
  return setup;
}

std::vector<SetupDifference> differences(Setup before, Setup after) {
  for (const auto& [name, values] : after) before.try_emplace(name);
  std::vector<SetupDifference> found;
  for (auto& [name, values] : before) {
    if (values != after[name])
      found.push_back({.name = name, .before = std::move(values), .after = std::move(after[name])});
  }
  return found;
}

}  // namespace stepwatch::analysis
