// Gives a phase the time of the job's own statements that do its work, such as a `get_batch()`. No hook sees them, so
// the samples of the stack say how much of `other` they take.
#pragma once

#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

/// The timeline has its phases and samples.
void claim_phase_lines(Timeline& timeline);

}  // namespace stepwatch::analysis
