// A thread that looks at the job now and then: at its memory and cores and, outside every phase, at its stack.
// It is also the one that notices a hang.
#pragma once

#include "session/watchdog/hang_watch.hpp"

namespace stepwatch::session {

/// For the recording that has just opened.
void start_watchdog(HangWatch hangs);
/// Once this returns, nothing more is read.
void stop_watchdog();

}  // namespace stepwatch::session
