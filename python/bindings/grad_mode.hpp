// Whether autograd records what the calling thread does.
#pragma once

namespace stepwatch::python {

/// True in a job without PyTorch.
bool is_grad_enabled();

}  // namespace stepwatch::python
