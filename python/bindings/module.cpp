#include "base/terminal.hpp"
#include "bindings.hpp"
#include "stepwatch/error.hpp"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  using namespace stepwatch;
  nb::set_leak_warnings(false);  // Hooks stay installed until the process ends, and stderr is the job's.
  module.attr("__version__") = STEPWATCH_VERSION;

  PyObject* error_type = PyErr_NewExceptionWithDoc(
      "stepwatch.Error", "Bad input, such as a directory that holds another run.", PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetString(static_cast<PyObject*>(type), printable(error.what()).c_str());
        }
      },
      error_type);

  python::bind_session(module);
  python::bind_exceptions(module);
  python::bind_scope(module);
  python::bind_step(module);
  python::bind_step_listener(module);
  python::bind_activity(module);
  python::bind_grad_mode(module);
  python::bind_device(module);
  python::bind_working_gpu(module);
  python::bind_stacks();
  python::bind_hook(module);
  python::bind_torch_memory(module);
  python::bind_tracer(module);
  python::bind_iterator_tags(module);
  python::bind_fetch(module);
  python::bind_tensor_layout(module);
  python::bind_batch(module);
  python::bind_model_input(module);
  python::bind_collective(module);
  python::bind_engine(module);
  python::bind_final_wait(module);
  python::bind_inspection(module);
  python::bind_runs(module);

  nb::module_ tuner = module.def_submodule("tuner");
  python::bind_tuner(tuner);
  nb::module_ callbacks = module.def_submodule("callbacks");
  python::bind_callbacks(callbacks);
  nb::module_ timers = module.def_submodule("timers");
  python::bind_timers(timers);
}
