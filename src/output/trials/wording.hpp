// The phrases that both formats share.
#pragma once

#include <string>
#include <vector>

#include "output/trials/trials.hpp"

namespace stepwatch::output {

/// Why it is not kept. Empty if it is.
std::string rejection_text(const trials::Candidate& candidate, const trials::SearchResult& result);
std::string loss_text(const trials::LossComparison& loss);
std::vector<std::string> try_notes(const TryReport& report);

}  // namespace stepwatch::output
