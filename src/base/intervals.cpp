#include "base/intervals.hpp"

#include <algorithm>

namespace stepwatch {

std::size_t unite(std::span<Interval> intervals) {
  std::ranges::sort(intervals, {}, &Interval::begin_ns);
  std::size_t count = 0;
  for (const Interval& interval : intervals) {
    if (count > 0 && interval.begin_ns <= intervals[count - 1].end_ns) {
      intervals[count - 1].end_ns = std::max(intervals[count - 1].end_ns, interval.end_ns);
    } else if (interval.length_ns() > 0) {
      intervals[count++] = interval;
    }
  }
  return count;
}

Times union_of(std::vector<Interval> intervals) {
  intervals.resize(unite(intervals));
  return intervals;
}

Times difference(const Times& from, const Times& taken) {
  Times left;
  for (Interval rest : from) {
    for (const Interval& cut : overlapping(taken, rest)) {
      if (cut.begin_ns > rest.begin_ns) left.push_back({.begin_ns = rest.begin_ns, .end_ns = cut.begin_ns});
      rest.begin_ns = cut.end_ns;
    }
    if (rest.length_ns() > 0) left.push_back(rest);
  }
  return left;
}

std::span<const Interval> overlapping(std::span<const Interval> times, Interval time) {
  const auto first = std::ranges::upper_bound(times, time.begin_ns, {}, &Interval::end_ns);
  return {first, std::ranges::lower_bound(first, times.end(), time.end_ns, {}, &Interval::begin_ns)};
}

std::int64_t overlap_ns(std::span<const Interval> times, Interval time) {
  std::int64_t sum_ns = 0;
  for (const Interval& part : overlapping(times, time)) {
    sum_ns += std::min(part.end_ns, time.end_ns) - std::max(part.begin_ns, time.begin_ns);
  }
  return sum_ns;
}

const Interval* interval_at(std::span<const Interval> times, std::int64_t time_ns) {
  const auto found = overlapping(times, {.begin_ns = time_ns, .end_ns = time_ns + 1});
  return found.empty() ? nullptr : found.data();
}

}  // namespace stepwatch
