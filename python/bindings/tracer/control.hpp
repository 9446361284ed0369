// When steps are traced closely. The hooks report here, with the GIL.
#pragma once

#include <Python.h>

#include <cstdint>
#include <string_view>

#include "log/event.hpp"

namespace stepwatch::python::tracing {

// These may end a step, and so end or begin a trace.
void after_update(std::uintptr_t optimizer);
/// With the event that was recorded: `step` or `presumed_step`.
void after_step(log::Kind kind, std::uint64_t value = 0);

/// One has begun, and a tracer that has left much Python to the samples goes on.
void note_activity();
void note_batch();
void note_new_optimizer();
void note_collection(bool is_collecting);

/// Between these, nothing is traced: the interpreter is as it would be without us. The time goes to the calling line.
void pause(std::string_view operation);
void resume();

/// Gives up a trace that is under way. The next recording starts its schedule afresh.
void reset();

}  // namespace stepwatch::python::tracing
