// GPUUtilizationTracker's figures for one epoch.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/metrics.hpp"

namespace stepwatch::callbacks {

/// The mean of each GPU's readings, from an epoch's start to the end of its last step.
class EpochUtilization {
 public:
  struct Reading {
    std::string gpu;
    std::optional<double> percent;
  };
  /// One for each GPU, always in the same order.
  using Sample = std::vector<Reading>;

  void add(const Sample& sample);
  void end_step();
  void forget_samples() { gpus_.clear(); }

  [[nodiscard]] bool has_steps() const { return has_steps_; }
  [[nodiscard]] bool has_samples() const { return !gpus_.empty(); }
  /// A reading looks back, the first one to before the epoch. So that counts only if the steps saw no other.
  [[nodiscard]] Metrics metrics() const;

 private:
  struct Total {
    double sum = 0;
    std::uint64_t count = 0;
  };
  struct Gpu {
    std::string name;
    std::optional<double> first;
    Total so_far;
    Total at_last_step;
  };

  std::vector<Gpu> gpus_;
  bool has_steps_ = false;
};

}  // namespace stepwatch::callbacks
