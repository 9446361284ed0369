// The changes that `run --apply` made to a job.
#pragma once

#include <string>
#include <vector>

#include "job/job.hpp"

namespace stepwatch::analysis {

/// One for each setting that was asked for, with the edits of all ranks.
std::vector<Applied> applied_to(const Job& job);

/// "num_workers=4, fused=true", of those that changed something.
std::string applied_text(const std::vector<Applied>& all);

}  // namespace stepwatch::analysis
