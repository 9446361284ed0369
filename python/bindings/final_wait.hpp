// Times the wait for other ranks in which DDP ends a backward pass.
#pragma once

#include "call.hpp"

namespace stepwatch::python {

/// Makes a call of `torch.autograd._engine_run_backward`, through its `entry` point.
PyObject* run_with_final_wait(const Call& call, vectorcallfunc entry);

}  // namespace stepwatch::python
