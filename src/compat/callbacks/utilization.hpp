// GPUUtilizationTracker's sampler.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/metrics.hpp"

namespace stepwatch::callbacks {

/// It needs no recording. All its NVML calls are made on a thread that the first epoch starts.
class UtilizationMeter {
 public:
  using Devices = std::optional<std::vector<std::string>>;

  /// Indices and UUIDs, as in CUDA_VISIBLE_DEVICES, which is the default. Throws std::invalid_argument.
  explicit UtilizationMeter(Devices devices);
  ~UtilizationMeter() { stop(); }
  UtilizationMeter(const UtilizationMeter&) = delete;
  UtilizationMeter& operator=(const UtilizationMeter&) = delete;

  void begin_epoch();
  void end_step();
  /// If the epoch was too short to have a sample yet, this waits briefly for one; after that fails, no more.
  Metrics end_epoch();
  /// Ends the thread, without waiting for it.
  void stop() noexcept;

  /// Sentences for the user, to be taken before `stop`. Each is given once in the meter's life.
  std::vector<std::string> take_warnings();

  [[nodiscard]] const Devices& devices() const { return devices_; }

 private:
  class Sampler;

  /// Null in a forked child, which doesn't have the thread.
  Sampler* sampler();

  Devices devices_;
  std::shared_ptr<Sampler> sampler_;
  std::set<std::string> warned_;
};

}  // namespace stepwatch::callbacks
