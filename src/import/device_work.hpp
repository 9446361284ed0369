// What a trace's kernels say about its GPU.
#pragma once

#include <optional>
#include <vector>

#include "import/trace.hpp"

namespace stepwatch::importer {

class DeviceWork {
 public:
  /// Of the busiest device. Nothing without kernels.
  static std::optional<DeviceWork> of(const Trace& trace);

  [[nodiscard]] std::uint32_t device() const { return device_; }
  /// In which collectives were all that ran.
  [[nodiscard]] const Times& waits() const { return waits_; }
  /// When both the host and the GPU had got as far as the host had at `host_ns`. It is never inside a wait.
  [[nodiscard]] std::int64_t reached_ns(std::int64_t host_ns) const;
  [[nodiscard]] std::int64_t busy_ns(Interval time) const;

 private:
  struct Launch {
    std::int64_t host_ns;
    std::int64_t done_ns;  ///< With all that was launched before it.
  };

  std::uint32_t device_ = 0;
  std::vector<Launch> launches_;
  Times busy_;
  Times waits_;
};

}  // namespace stepwatch::importer
