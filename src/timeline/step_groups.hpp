// The warm-up is known only later. Sums by groups of steps that double in length (step 0, 1, 2-3, 4-7...) can leave it
// out, and take little room.
#pragma once

#include <bit>
#include <cstddef>

namespace stepwatch::analysis {

constexpr std::size_t step_group_of(std::size_t step) { return static_cast<std::size_t>(std::bit_width(step)); }
constexpr std::size_t first_step_of_group(std::size_t group) { return (std::size_t{1} << group) / 2; }

}  // namespace stepwatch::analysis
