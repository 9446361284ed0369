// Sums the timers. Unlike scopes they overlap freely, and one thread may stop what another started.
#pragma once

#include <vector>

#include "timeline/span_keeper.hpp"
#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

/// A node without children for each name. Timers that are still running end at `end_ns`.
std::vector<ScopeNode> timer_totals(const log::Contents& contents, std::int64_t end_ns, SpanKeeper& keeper);

}  // namespace stepwatch::analysis
