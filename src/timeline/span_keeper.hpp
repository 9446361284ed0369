// Keeps what an export needs of single spans, which a report only sums.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

/// Scopes beyond this many get no time per step: they are columns of a table, and series on a dashboard.
inline constexpr std::size_t max_scopes_per_step = 100;

class SpanKeeper {
 public:
  /// Fills in the timeline's `spans` and `scope_s`, as far as `span_options` asks. Its steps must be known.
  SpanKeeper(const SpanOptions& span_options, Timeline& timeline);

  [[nodiscard]] bool wants_spans() const { return window_.has_value(); }
  [[nodiscard]] bool wants_anything() const { return wants_step_times_ || wants_spans(); }
  /// Scopes are in the host's time. Where steps aren't, this says where the host began the first and ended each.
  void set_host_bounds(SpillVector<std::int64_t> bounds) { host_bounds_ = std::move(bounds); }
  void add(Span::Type type, std::string_view name, std::uint64_t stream, Interval time);

 private:
  void add_to_steps(std::string_view name, Interval time);
  [[nodiscard]] std::int64_t host_begin_ns(std::size_t step) const {
    return host_bounds_.empty() ? timeline_->begin_ns(step) : host_bounds_[step];
  }

  Timeline* timeline_;
  SpillVector<std::int64_t> host_bounds_;
  bool wants_step_times_;
  std::optional<Interval> window_;  ///< Spans are kept as far as they lie in it.
};

}  // namespace stepwatch::analysis
