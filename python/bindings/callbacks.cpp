#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "compat/callbacks/dllogger.hpp"
#include "compat/callbacks/latency.hpp"
#include "compat/callbacks/recent.hpp"
#include "compat/callbacks/speed.hpp"
#include "compat/callbacks/throughput.hpp"
#include "compat/callbacks/utilization.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

callbacks::Time monitor_time() { return callbacks::Time{record::monotonic_ns()}; }

nb::dict metrics_dict(const callbacks::Metrics& metrics) {
  nb::dict dict;
  for (const auto& [tag, value] : metrics) dict[tag.c_str()] = value;
  return dict;
}

/// For `__reduce__`. A copy has the settings and no measurements, which mean nothing in another process.
template <typename Meter, typename... Settings>
nb::tuple remade_from(Settings... settings) {
  return nb::make_tuple(nb::type<Meter>(), nb::make_tuple(settings...));
}

void bind_latency_meter(nb::module_& module) {
  using callbacks::LatencyMeter;
  nb::class_<LatencyMeter>(module, "LatencyMeter")
      .def(nb::init<double, std::int64_t>(), "global_batch_size"_a, "warmup_steps"_a)
      .def("__reduce__",
           [](const LatencyMeter& self) {
             return remade_from<LatencyMeter>(self.global_batch_size(), self.warmup_steps());
           })
      .def(
          "begin_batch",
          [](LatencyMeter& self, std::optional<std::int64_t> now_ns) {
            self.begin_batch(now_ns ? callbacks::Time{*now_ns} : monitor_time());
          },
          "now_ns"_a = nb::none())
      .def("end_batch", [](LatencyMeter& self) { self.end_batch(monitor_time()); })
      .def("interrupt", &LatencyMeter::interrupt)
      .def("is_warm", &LatencyMeter::is_warm)
      .def("dllogger_lines",
           [](const LatencyMeter& self, std::int64_t start_ns) -> std::optional<std::pair<std::string, std::string>> {
             using std::chrono::microseconds;
             const callbacks::Metrics metrics = self.metrics();
             if (metrics.empty()) return std::nullopt;
             const callbacks::WallTime now = std::chrono::floor<microseconds>(std::chrono::system_clock::now());
             const callbacks::WallTime start{std::chrono::floor<microseconds>(std::chrono::nanoseconds{start_ns})};
             return std::pair{dllogger_file_line(metrics, now, start), dllogger_stdout_line(metrics, now)};
           });
}

void bind_speed_meter(nb::module_& module) {
  using callbacks::SpeedMeter;
  nb::class_<SpeedMeter>(module, "SpeedMeter")
      .def("__init__",
           [](SpeedMeter* self, bool intra_step, bool inter_step, bool epoch) {
             new (self) SpeedMeter{{.intra_step = intra_step, .inter_step = inter_step, .epoch = epoch}};
           })
      .def("__reduce__",
           [](const SpeedMeter& self) {
             const auto [intra_step, inter_step, epoch] = self.wanted();
             return remade_from<SpeedMeter>(intra_step, inter_step, epoch);
           })
      .def("begin_epoch", [](SpeedMeter& self) { self.begin_epoch(monitor_time()); })
      .def("begin_batch",
           [](SpeedMeter& self, bool is_logged) { return metrics_dict(self.begin_batch(monitor_time(), is_logged)); })
      .def("end_batch", [](SpeedMeter& self) { return metrics_dict(self.end_batch(monitor_time())); })
      .def("interrupt", &SpeedMeter::interrupt)
      .def("end_epoch", [](SpeedMeter& self) { return metrics_dict(self.end_epoch(monitor_time())); })
      .def("verbose_line", &SpeedMeter::verbose_line);
}

void bind_throughput_meter(nb::module_& module) {
  using callbacks::ThroughputMeter;
  nb::class_<ThroughputMeter>(module, "ThroughputMeter")
      .def(nb::init<std::optional<double>>(), "samples_per_step"_a.none())
      .def("__reduce__",
           [](const ThroughputMeter& self) { return remade_from<ThroughputMeter>(self.samples_per_step()); })
      .def("begin_epoch", [](ThroughputMeter& self) { self.begin_epoch(monitor_time()); })
      .def("end_step", [](ThroughputMeter& self) { self.end_step(monitor_time()); })
      .def("end_epoch", [](ThroughputMeter& self) { return metrics_dict(self.end_epoch()); });
}

void bind_utilization_meter(nb::module_& module) {
  using callbacks::UtilizationMeter;
  nb::class_<UtilizationMeter>(module, "UtilizationMeter")
      .def(nb::init<UtilizationMeter::Devices>(), "devices"_a.none())
      .def("__reduce__", [](const UtilizationMeter& self) { return remade_from<UtilizationMeter>(self.devices()); })
      .def("begin_epoch", &UtilizationMeter::begin_epoch)
      .def("end_step", &UtilizationMeter::end_step)
      .def("end_epoch",
           [](UtilizationMeter& self) {
             callbacks::Metrics metrics;
             {
               const nb::gil_scoped_release while_it_waits;
               metrics = self.end_epoch();
             }
             return metrics_dict(metrics);
           })
      .def("stop", &UtilizationMeter::stop)
      .def("take_warnings", &UtilizationMeter::take_warnings);
}

void bind_recent_steps(nb::module_& module) {
  using callbacks::RecentSteps;
  nb::class_<RecentSteps>(module, "RecentSteps")
      .def(nb::init())
      .def("__reduce__", [](const RecentSteps& /*self*/) { return remade_from<RecentSteps>(); })
      .def("start_now", &RecentSteps::start_now)
      .def("take", [](RecentSteps& self) { return metrics_dict(self.take()); });
  module.def("number_next_step", [](std::uint64_t number) { record::emit(log::Kind::step_index, number); });
}

}  // namespace

void bind_callbacks(nb::module_& module) {
  bind_latency_meter(module);
  bind_speed_meter(module);
  bind_throughput_meter(module);
  bind_utilization_meter(module);
  bind_recent_steps(module);
}

}  // namespace stepwatch::python
