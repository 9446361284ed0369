
#include <algorithm>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "c_api.hpp"
#include "device.hpp"

namespace stepwatch::python {

namespace nb = nanobind;

namespace {

using probes::Cuda;

/// A look reads the allocator's statistics for every GPU, so looks get rarer.
constexpr std::uint64_t min_marks_between_looks = 16;
constexpr std::uint64_t max_marks_between_looks = 2048;
/// A GPU gets no work if another allocates this many times as much. That allows for a stray tensor.
constexpr std::uint64_t idle_allocation_ratio = 100;

/// Python's lock guards it.
struct WorkingGpu {
  PyObject* enter_device = nullptr;  ///< These two are what `with torch.cuda.device(...)` calls.
  PyObject* leave_device = nullptr;
  std::uint64_t marks_to_next_look = 0;
  std::uint64_t marks_between_looks = min_marks_between_looks;
  std::vector<std::uint64_t> allocated_kib;  ///< In all, by device, at the last look.
  Cuda::Context idle = nullptr;
  Cuda::Context working = nullptr;
};

WorkingGpu& working_gpu() {
  static auto& only = *new WorkingGpu;  // Threads outlive static objects.
  return only;
}

/// PyTorch has tensors there, so this makes no context.
Cuda::Context context_of(const Cuda& cuda, const WorkingGpu& state, std::ptrdiff_t device) {
  const auto previous = nb::steal(PyObject_CallOneArg(state.enter_device, nb::int_{device}.ptr()));
  Cuda::Context context = previous ? cuda.context() : nullptr;
  if (!previous || !nb::steal(PyObject_CallOneArg(state.leave_device, previous.ptr()))) forget_error();
  return context;
}

/// Nearly every operation allocates its result, so the GPU that works is the one that allocates.
void look_for_work(const Cuda& cuda, WorkingGpu& state) {
  int count = 0;
  int current = 0;
  if (cuda.count_devices(&count) != Cuda::success || cuda.get_device(&current) != Cuda::success) return;
  if (count < 2 || current >= count || cuda.captures(current_stream(cuda))) return;
  const nb::error_scope raised_by_the_job;
  state.allocated_kib.resize(static_cast<std::size_t>(count));
  std::vector<std::uint64_t> fresh_kib;
  for (std::uint64_t& earlier : state.allocated_kib) {
    const std::uint64_t now = total_allocated_kib(static_cast<int>(fresh_kib.size()));
    fresh_kib.push_back(now - std::min(std::exchange(earlier, now), now));
  }
  const auto busiest = std::ranges::max_element(fresh_kib);
  if (*busiest == 0) return;  // As when graphs are replayed.
  const bool is_idle = *busiest > idle_allocation_ratio * fresh_kib[static_cast<std::size_t>(current)];
  state.idle = cuda.context();
  state.working = is_idle ? context_of(cuda, state, busiest - fresh_kib.begin()) : nullptr;
}

}  // namespace

Cuda::Context working_context(const Cuda& cuda, bool is_training) {
  WorkingGpu& state = working_gpu();
  if (is_training && state.enter_device != nullptr && state.marks_to_next_look-- == 0) {
    state.marks_to_next_look = state.marks_between_looks;
    state.marks_between_looks = std::min(2 * state.marks_between_looks, max_marks_between_looks);
    look_for_work(cuda, state);
  }
  return state.working != nullptr && cuda.context() == state.idle ? state.working : nullptr;
}

void bind_working_gpu(nb::module_& module) {
  module.def("follow_working_gpu", [](nb::callable enter_device, nb::callable leave_device) {
    Py_XDECREF(std::exchange(working_gpu().enter_device, enter_device.release().ptr()));
    Py_XDECREF(std::exchange(working_gpu().leave_device, leave_device.release().ptr()));
  });
}

}  // namespace stepwatch::python
