#include "probes/nsight/profiled_steps.hpp"

#include <string>

#include "probes/gpu/cuda.hpp"
#include "record/failure.hpp"
#include "record/ring.hpp"

namespace stepwatch::probes {

void ProfiledSteps::see(std::span<const std::uint64_t> words) {
  for (const std::uint64_t word : words) steps_.add(record::kind_of(word), word >> record::word_value_shift);
  const bool is_due = steps_.may_be_in(wanted_);
  if (is_due == is_running_) return;
  was_due_ = true;
  // Without a context the next event tries again: the job may be about to make one, or have it on another thread.
  is_running_ = is_due ? start_cuda_profiler() : !stop_cuda_profiler();
  has_run_ = has_run_ || is_running_;
}

void ProfiledSteps::finish() const {
  if (is_running_) stop_cuda_profiler();
  if (has_run_) return;
  if (was_due_) {
    record::warn_once("nothing was profiled: this process had no CUDA context during the steps of --profile-steps");
  } else if (const auto latest = steps_.latest()) {
    record::warn_once("nothing was profiled: the steps of --profile-steps never began; the last step was " +
                      std::to_string(*latest));
  }
}

}  // namespace stepwatch::probes
