// Spans of time, and sets of them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace stepwatch {

constexpr double to_seconds(std::int64_t ns) { return static_cast<double>(ns) / 1e9; }

struct Interval {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;

  [[nodiscard]] std::int64_t length_ns() const { return end_ns - begin_ns; }
};

/// In order, and apart from each other.
using Times = std::vector<Interval>;

/// Makes the first of them their union, and returns how many that takes.
std::size_t unite(std::span<Interval> intervals);
Times union_of(std::vector<Interval> intervals);
Times difference(const Times& from, const Times& taken);

/// The intervals that end after `time` begins, and begin before it ends.
std::span<const Interval> overlapping(std::span<const Interval> times, Interval time);

/// How much of `time` they cover.
std::int64_t overlap_ns(std::span<const Interval> times, Interval time);

/// The interval that holds `time_ns`, or null.
const Interval* interval_at(std::span<const Interval> times, std::int64_t time_ns);

}  // namespace stepwatch
