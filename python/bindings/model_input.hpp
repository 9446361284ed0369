// What a model is given. It stands in for the batch where no loader tells, and shows a loop that samples tokens.
#pragma once

#include "call.hpp"

namespace stepwatch::python {

/// Before each forward, and after one that returned.
void look_at_input(const Call& call);
void note_input(const Call& call, PyObject* result);

/// From a loader's batch of tensors to the end of its step, there is no need to read the inputs, unless they are text.
void set_batch_is_counted(bool is_counted);
/// The next forwards are those of a new model.
void forget_inputs();

}  // namespace stepwatch::python
