#include "grad_mode.hpp"

#include <dlfcn.h>

#include "bindings.hpp"
#include "c_api.hpp"
#include "log/torch_names.hpp"
#include "probes/gpu/shared_library.hpp"

namespace stepwatch::python {
namespace {

/// `c10::GradMode::is_enabled`, which every operation keeps in the caches. Null where PyTorch is built in another way.
bool (*native_grad_mode)() = nullptr;
/// `torch.is_grad_enabled`, which parses its arguments before it calls that.
PyObject* grad_mode_getter = nullptr;

[[gnu::noinline]] bool ask_python_for_grad_mode() {
  return grad_mode_getter == nullptr || !tolerate(PyObject_CallNoArgs(grad_mode_getter)).is(Py_False);
}

}  // namespace

[[gnu::hot]] bool is_grad_enabled() {
  return native_grad_mode != nullptr ? native_grad_mode() : ask_python_for_grad_mode();
}

void bind_grad_mode(nanobind::module_& module) {
  module.def("set_grad_mode_getter", [](nanobind::callable getter) {
    grad_mode_getter = getter.release().ptr();
    if (void* const library = ::dlopen(torch_names::core_library, RTLD_LAZY | RTLD_NOLOAD)) {
      probes::find_function(library, native_grad_mode, {torch_names::grad_mode_symbol});
    }
  });
}

}  // namespace stepwatch::python
