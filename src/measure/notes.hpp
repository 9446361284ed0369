// What a reader must know in order to trust the figures.
#pragma once

#include "measure/summary.hpp"

namespace stepwatch::analysis {

/// Gives a reason for every figure that the report lacks.
void explain_unknowns(const Job& job, Summary& summary);

void add_notes(const Job& job, Summary& summary);

}  // namespace stepwatch::analysis
