#include "step_listener.hpp"

#include "bindings.hpp"
#include "c_api.hpp"

namespace stepwatch::python {

namespace nb = nanobind;

[[gnu::cold]] void call_step_listener(std::uint64_t steps) {
  tolerate(PyObject_CallFunction(step_listener, "K", static_cast<unsigned long long>(steps)));
}

void bind_step_listener(nb::module_& module) {
  // It is a function of our module, which keeps it alive.
  module.def(
      "listen_to_steps", [](nb::handle listener) { step_listener = listener.is_none() ? nullptr : listener.ptr(); },
      nb::arg().none());
}

}  // namespace stepwatch::python
