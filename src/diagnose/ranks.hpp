// Findings that may concern only some of the ranks.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/wording.hpp"
#include "diagnose/report.hpp"

namespace stepwatch::analysis {

inline std::vector<std::int64_t> rank_ids(const Job& job, std::span<const std::size_t> indices) {
  std::vector<std::int64_t> ids;
  ids.reserve(indices.size());
  for (const std::size_t index : indices) ids.push_back(job.ranks[index].id);
  return ids;
}

/// It names the ranks, unless they are all of the job's.
inline Finding finding_on_ranks(std::string cause, std::vector<std::int64_t> ranks, const Job& job) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  Finding finding;
  finding.cause = std::move(cause);
  if (ranks.size() < job.ranks.size()) finding.ranks = std::move(ranks);
  return finding;
}

/// " of rank 3", or nothing if it concerns all.
inline std::string of_ranks_text(const Finding& finding) {
  return finding.ranks ? " of " + ranks_text(*finding.ranks) : "";
}

}  // namespace stepwatch::analysis
