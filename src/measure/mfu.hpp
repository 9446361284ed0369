// Model FLOPs utilisation: the job's rate of FLOPs over the peak of its devices.
#pragma once

#include "measure/summary.hpp"

namespace stepwatch::analysis {

/// Fills in the MFU, or why there is none. The summary has its figures and GPUs.
void add_mfu(const Job& job, Summary& summary);

}  // namespace stepwatch::analysis
