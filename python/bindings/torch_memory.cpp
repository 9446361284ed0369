
#include <optional>
#include <utility>

#include "bindings.hpp"
#include "c_api.hpp"
#include "device.hpp"
#include "log/torch_names.hpp"
#include "probes/gpu/cuda.hpp"
#include "record/clock.hpp"
#include "record/record.hpp"

namespace stepwatch::python {

namespace nb = nanobind;

namespace {

/// PyTorch builds a dictionary of all its statistics for each reading. Readings take one part in this many of the time.
constexpr std::int64_t reading_cost_divisor = 400;
constexpr std::int64_t longest_reading_pause_ns = 100'000'000;

std::int64_t next_reading_ns = 0;

std::optional<std::uint64_t> allocated_kib(PyObject* stats, const char* which) {
  for (const char* key : {torch_names::memory::statistic, torch_names::memory::pool, which}) {
    stats = stats != nullptr && PyDict_Check(stats) ? PyDict_GetItemString(stats, key) : nullptr;
  }
  const long long bytes = stats == nullptr ? -1 : PyLong_AsLongLong(stats);
  return bytes < 0 ? std::nullopt : std::optional{static_cast<std::uint64_t>(bytes) / 1024};
}

}  // namespace

std::uint64_t total_allocated_kib(int device) {
  const auto stats = nb::steal(PyObject_CallOneArg(memory_stats_getter, nb::int_{device}.ptr()));
  const auto total = allocated_kib(stats.ptr(), torch_names::memory::total);
  if (PyErr_Occurred() != nullptr) forget_error();
  return total.value_or(0);
}

/// Activations are all alive as backward begins, so that is the usual peak of a step. PyTorch's own peak is only read:
/// resetting it would change what the job sees.
void record_torch_memory(session::Activity activity) {
  if (activity != session::Activity::backward) return;
  const std::int64_t begin_ns = record::monotonic_ns();
  const probes::Cuda* driver = begin_ns < next_reading_ns ? nullptr : probes::cuda();
  if (driver == nullptr) return;
  const probes::ContextSwitch on_working_gpu{*driver, working_context(*driver, false)};
  int device = 0;
  if (driver->get_device(&device) != probes::Cuda::success) return;
  if (driver->captures(current_stream(*driver))) return;  // The cudaMallocAsync allocator would ask the driver.

  const auto stats = nb::steal(PyObject_CallOneArg(memory_stats_getter, nb::int_{device}.ptr()));
  const auto current = allocated_kib(stats.ptr(), torch_names::memory::current);
  const auto peak = allocated_kib(stats.ptr(), torch_names::memory::peak);
  if (PyErr_Occurred() != nullptr) forget_error();
  // In the thread's own stream, so that they stay with their step however far the GPU lags behind.
  if (current) record::emit(log::Kind::gauge, log::gauge_value(log::Gauge::torch_allocated, *current));
  if (peak) record::emit(log::Kind::gauge, log::gauge_value(log::Gauge::torch_peak_allocated, *peak));
  const std::int64_t cost_ns = record::monotonic_ns() - begin_ns;
  next_reading_ns = begin_ns + std::min(cost_ns * reading_cost_divisor, longest_reading_pause_ns);
}

void bind_torch_memory(nb::module_& module) {
  module.def("watch_torch_memory",
             [](nb::callable getter) { Py_XDECREF(std::exchange(memory_stats_getter, getter.release().ptr())); });
}

}  // namespace stepwatch::python
