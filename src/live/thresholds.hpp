// The judgement calls of following a live run.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stepwatch::analysis::threshold {

/// Long enough for a steady verdict, and short enough to show a change while someone is watching.
inline constexpr std::int64_t window_ns = 60'000'000'000;
/// However slow the steps: fewer can't tell a straggler from chance.
inline constexpr std::size_t min_window_steps = 20;
/// However quick the steps: ranks write their logs up to half a second apart, and their windows must overlap.
inline constexpr std::int64_t min_window_ns = 2'000'000'000;

/// What all logs' windows may hold together, which takes some milliseconds to analyse.
inline constexpr std::size_t window_budget_bytes = std::size_t{1024} * 1024;
/// One log's part of it, however many there are.
inline constexpr std::size_t min_log_budget_bytes = std::size_t{16} * 1024;
/// Analysing a step takes about as long as decoding this much.
inline constexpr std::size_t step_cost_bytes = 100;
/// The least steps and time may take a window over its budget, but no further than this.
inline constexpr std::size_t max_budgets_a_window = 16;

/// Ranks differ by less than this share of a step by chance alone.
inline constexpr double notable_excess_share = 0.05;

/// A log is up to a second behind its process, so a shorter silence means nothing.
inline constexpr double min_stall_s = 3;
/// A phase that lasts as long as this many usual steps is not just a slow one.
inline constexpr double stall_steps = 3;

}  // namespace stepwatch::analysis::threshold
