// What `summary_of` adds to the figures, in this order.
#pragma once

#include "measure/summary.hpp"

namespace stepwatch::analysis {

/// Gives a reason for every figure that the report lacks.
void explain_unknowns(const Job& job, Summary& summary);

void add_notes(const Job& job, Summary& summary);

/// Fills in the MFU, or why there is none. The summary has its figures and GPUs.
void add_mfu(const Job& job, Summary& summary);

}  // namespace stepwatch::analysis
