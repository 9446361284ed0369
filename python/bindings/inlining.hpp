// From 3.11 on, the interpreter runs a call from Python to Python within its own loop, past the function's entry point.
#pragma once

#include <nanobind/nanobind.h>

namespace stepwatch::python {

/// Has the calls of a Python function go through `entry`. Unless it is `called_directly`, as `function(x)`, that need
/// only hold for calls from C and for `function(*args)`.
void set_entry_point(nanobind::handle function, vectorcallfunc entry, bool called_directly);

}  // namespace stepwatch::python
