#pragma once

#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

/// Keeps about `max_count` readings of each gauge, evenly over the run. The first and the last stay, so totals are
/// whole, and so do the floor and the peak of each bin of a memory's readings.
void thin_readings(Timeline& timeline, std::size_t max_count);

// What these two keep is enough to say in which line a rank differs from the others, in a twentieth of the memory.

/// Keeps the entries of only the latest traced steps, before the time is spent on parsing them.
void thin_traces(log::Properties& properties);
/// Keeps only the costliest sites, without their callers.
void thin_sites(Timeline& timeline);

}  // namespace stepwatch::analysis
