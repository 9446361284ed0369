// Records the memory of the process and of a loader's worker, and whether its training thread gets a core when it wants
// one.
#pragma once

#include <sys/types.h>

#include <filesystem>

#include "probes/host/polled_file.hpp"
#include "probes/host/wait_probe.hpp"

namespace stepwatch::probes {

class HostSampler {
 public:
  HostSampler();

  /// Emits one reading of each gauge. False if `thread` has ended.
  bool sample(pid_t thread);

 private:
  void sample_worker();

  std::filesystem::path quota_group_;  ///< Empty without a quota.
  std::int64_t next_worker_ns_ = 0;
  PolledFile memory_{"/proc/self/statm"};
  pid_t thread_ = 0;
  PolledFile thread_times_;
  CpuUse latest_;
  CpuUse total_;  ///< Over all the threads that have stepped.
};

}  // namespace stepwatch::probes
