#pragma once

#include <cstddef>

#include "log/phase_edge.hpp"

namespace stepwatch::analysis {

using log::phase_edge;
using log::PhaseEdge;

/// Deeper nesting means begins that never end; the oldest are then given up, so that searching stays quick.
inline constexpr std::size_t max_open_spans = 1024;

}  // namespace stepwatch::analysis
