#include "device.hpp"

#include <utility>

#include "bindings.hpp"
#include "c_api.hpp"
#include "gil.hpp"

namespace stepwatch::python {

namespace nb = nanobind;

namespace {

/// PyTorch's function from a device to its current stream. Null until PyTorch uses CUDA.
PyObject* stream_getter = nullptr;

PyObject* wait_for_device(PyObject* /*module*/, PyObject* /*no_arguments*/) {
  const probes::Cuda* cuda = probes::cuda();
  if (cuda == nullptr) Py_RETURN_NONE;
  const probes::Cuda::Stream stream = current_stream(*cuda);
  PyThreadState* const thread = PyEval_SaveThread();
  probes::synchronize_device(stream);
  PyEval_RestoreThread(thread);
  Py_RETURN_NONE;
}

}  // namespace

constinit const session::GpuFramework pytorch{.current_stream = current_stream,
                                              .working_context = working_context,
                                              .lock = {.release = release_gil, .acquire = acquire_gil}};

probes::Cuda::Stream current_stream(const probes::Cuda& cuda) {
  int device = 0;
  if (stream_getter == nullptr || cuda.get_device(&device) != probes::Cuda::success) return nullptr;
  const nb::error_scope raised_by_the_job;
  const auto stream = nb::steal(PyObject_CallOneArg(stream_getter, nb::int_{device}.ptr()));
  void* const handle = stream ? PyLong_AsVoidPtr(stream.ptr()) : nullptr;
  if (PyErr_Occurred() != nullptr) forget_error();
  return static_cast<probes::Cuda::Stream>(handle);
}

void bind_device(nb::module_& module) {
  module.def("use_cuda", [](nb::callable getter) {
    Py_XDECREF(std::exchange(stream_getter, getter.release().ptr()));
    session::gpu_framework = &pytorch;
  });

  // What the job asks of the GPU itself: the timers' `sync`, and the profiler's capture range.
  static PyMethodDef definition{
      .ml_name = "synchronize_device", .ml_meth = wait_for_device, .ml_flags = METH_NOARGS, .ml_doc = nullptr};
  add_builtin(module, definition);
  const auto without_gil = nb::call_guard<WithoutGil>();
  module.def("start_cuda_profiler", probes::start_cuda_profiler, without_gil);
  module.def("stop_cuda_profiler", probes::stop_cuda_profiler, without_gil);
}

}  // namespace stepwatch::python
