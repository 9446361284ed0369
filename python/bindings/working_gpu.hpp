// The GPU of a job that says `.to("cuda:1")` without `set_device`. Each operation then switches to that GPU and back,
// so the current context is one that gets no work.
#pragma once

#include "probes/gpu/cuda.hpp"

namespace stepwatch::python {

/// Null if the work is in the current context. Now and then, the training thread looks where that is.
probes::Cuda::Context working_context(const probes::Cuda& cuda, bool is_training);

}  // namespace stepwatch::python
