#include "session/marks.hpp"

#include <unistd.h>

#include "base/system_calls.hpp"
#include "session/training_thread.hpp"

namespace stepwatch::session {
namespace {

/// Other threads may work on other GPUs, as nn.DataParallel's do. Until some thread trains, the main one stands in.
bool marks_for_training() {
  static thread_local const bool is_main = thread_id() == ::getpid();
  return training_thread.id.load(std::memory_order_relaxed) == 0 ? is_main : is_training_thread();
}

}  // namespace

void mark_stream(probes::Cuda::Stream stream) noexcept {
  if (const probes::Cuda* cuda = probes::driver_for_marks()) {
    probes::mark_device(*cuda, {.stream = stream, .is_training = marks_for_training()});
  }
}

[[gnu::noinline]] bool mark_for(const GpuFramework& framework, MarkOn where, const record::Group* lead) noexcept {
  return mark_for(framework, where, lead, nullptr);
}

bool mark_for(const GpuFramework& framework, MarkOn where, const record::Group* lead,
              const std::shared_ptr<probes::ReachedTimes>& unlogged) noexcept {
  const probes::Cuda* cuda = probes::driver_for_marks();
  if (cuda == nullptr) return false;
  // A traced step has so many marks that a moment on another GPU would pass for a move there.
  const bool is_training = !unlogged && marks_for_training();
  const probes::ContextSwitch on_working_gpu{*cuda, framework.working_context(*cuda, is_training)};
  probes::Cuda::Stream stream = framework.current_stream(*cuda);
  ComputeStream& compute = compute_stream();
  if (where == MarkOn::current_as_compute) compute = {.context = cuda->context(), .stream = stream};
  if (where != MarkOn::current && stream != compute.stream && compute.context == cuda->context()) {
    if (where == MarkOn::compute_if_current || cuda->captures(stream)) return false;
    stream = compute.stream;
  }
  return probes::mark_device(*cuda, {.stream = stream,
                                     .is_training = is_training,
                                     .held = &framework.lock,
                                     .lead = lead != nullptr ? *lead : record::Group{},
                                     .unlogged = unlogged});
}

}  // namespace stepwatch::session
