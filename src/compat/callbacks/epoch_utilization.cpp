#include "compat/callbacks/epoch_utilization.hpp"

namespace stepwatch::callbacks {
namespace {

constexpr const char* utilization_tag = "utilization/gpu";

}  // namespace

void EpochUtilization::add(const Sample& sample) {
  gpus_.resize(sample.size());
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const auto& [name, percent] = sample[i];
    Gpu& gpu = gpus_[i];
    gpu.name = name;
    if (!percent) continue;
    if (!gpu.first) {
      gpu.first = percent;
      continue;
    }
    gpu.so_far.sum += *percent;
    ++gpu.so_far.count;
  }
}

void EpochUtilization::end_step() {
  has_steps_ = true;
  for (Gpu& gpu : gpus_) gpu.at_last_step = gpu.so_far;
}

Metrics EpochUtilization::metrics() const {
  Metrics each;
  double sum = 0;
  for (const Gpu& gpu : gpus_) {
    if (!gpu.first) continue;
    const auto [total, count] = gpu.at_last_step;
    each.push_back(
        {.tag = utilization_tag + gpu.name, .value = count == 0 ? *gpu.first : total / static_cast<double>(count)});
    sum += each.back().value;
  }
  if (!has_steps_ || each.empty()) return {};
  Metrics metrics{{.tag = utilization_tag, .value = sum / static_cast<double>(each.size())}};
  if (gpus_.size() > 1) metrics.insert(metrics.end(), each.begin(), each.end());
  return metrics;
}

}  // namespace stepwatch::callbacks
