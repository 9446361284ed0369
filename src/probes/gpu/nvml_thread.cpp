#include "probes/gpu/nvml_thread.hpp"

#include "record/background.hpp"

namespace stepwatch::probes {

void NvmlThread::start(const char* thread_name) {
  record::run_in_background(thread_name, [self = shared_from_this()] {
    try {
      const Nvml nvml;
      while (self->wait_for_next_sample()) {
        self->sample(nvml);
        self->changed_.notify_all();
      }
    } catch (const NvmlError& error) {
      self->fail(error.what());
      self->stop();
    }
  });
}

void NvmlThread::stop() {
  const Lock held = lock();
  is_stopped_ = true;
  changed_.notify_all();
}

void NvmlThread::schedule(std::optional<Clock::time_point> time) {
  next_sample_ = time;
  changed_.notify_all();
}

/// False once stopped.
bool NvmlThread::wait_for_next_sample() {
  Lock held = lock();
  while (!is_stopped_) {
    if (!next_sample_) {
      changed_.wait(held);
    } else if (const Clock::time_point due = *next_sample_; Clock::now() < due) {
      changed_.wait_until(held, due);
    } else {
      next_sample_.reset();
      return true;
    }
  }
  return false;
}

}  // namespace stepwatch::probes
