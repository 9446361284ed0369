// The submodule `stepwatch._core.callbacks`.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/statistics.hpp"
#include "bindings.hpp"
#include "compat/callbacks/utilization.hpp"
#include "gil.hpp"
#include "live/recent.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

template <typename Named>
nb::dict dict_of(const Named& figures) {
  nb::dict dict;
  for (const auto& [name, value] : figures) dict[nb::cast(name)] = value;
  return dict;
}

/// For `__reduce__`. A copy has the settings and no measurements, which mean nothing in another process.
template <typename Meter, typename... Settings>
nb::tuple remade_from(Settings... settings) {
  return nb::make_tuple(nb::type<Meter>(), nb::make_tuple(settings...));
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
             Metrics metrics;
             {
               const WithoutGil while_it_waits;
               metrics = self.end_epoch();
             }
             return dict_of(metrics);
           })
      .def("stop", &UtilizationMeter::stop)
      .def("take_warnings", &UtilizationMeter::take_warnings);
}

void bind_recent_steps(nb::module_& module) {
  using analysis::RecentSteps;
  nb::class_<RecentSteps>(module, "RecentSteps")
      .def(nb::init())
      .def("__reduce__", [](const RecentSteps& /*self*/) { return remade_from<RecentSteps>(); })
      .def("start_now", &RecentSteps::start_now)
      .def("take", [](RecentSteps& self) { return dict_of(self.take()); });
  module.def("number_next_step", [](std::uint64_t number) { record::emit(log::Kind::step_index, number); });
}

}  // namespace

void bind_callbacks(nb::module_& module) {
  bind_utilization_meter(module);
  bind_recent_steps(module);
  module.def("distribution_of", [](const nb::ndarray<const double, nb::c_contig, nb::device::cpu>& values) {
    if (values.size() == 0) throw nb::value_error("there are no values");
    std::vector<double> reordered{values.data(), values.data() + values.size()};
    return dict_of(distribution_of(reordered).named());
  });
}

}  // namespace stepwatch::python
