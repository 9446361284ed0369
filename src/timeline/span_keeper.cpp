#include "timeline/span_keeper.hpp"

#include <algorithm>
#include <numeric>

namespace stepwatch::analysis {

SpanKeeper::SpanKeeper(const SpanOptions& span_options, Timeline& timeline)
    : timeline_(&timeline), wants_step_times_(span_options.scopes_per_step) {
  if (!span_options.spans) return;
  timeline.span_names = std::make_shared<std::set<std::string, std::less<>>>();
  // The step that a crash cut short follows the last one, and so does all that is outside steps.
  for (std::size_t i = 0; i <= timeline.steps.size(); ++i) {
    if (!span_options.spans->contains(timeline.number(i))) continue;
    if (!window_) window_ = {.begin_ns = span_options.spans->first ? timeline.begin_ns(i) : 0};
    window_->end_ns = i < timeline.steps.size() ? timeline.steps[i].end_ns : timeline.end_ns;
  }
}

void SpanKeeper::add(Span::Type type, std::string_view name, std::uint64_t stream, Interval time) {
  if (wants_step_times_ && type != Span::Type::phase) add_to_steps(name, time);
  if (!window_ || time.end_ns < window_->begin_ns || time.begin_ns > window_->end_ns) return;
  const Interval kept{.begin_ns = std::max(time.begin_ns, window_->begin_ns),
                      .end_ns = std::min(time.end_ns, window_->end_ns)};
  if (kept.begin_ns == kept.end_ns && time.begin_ns != time.end_ns) return;  // It only touches the window.
  auto& names = *timeline_->span_names;
  const auto known = names.find(name);
  timeline_->spans.push_back({.type = type,
                              .name = known != names.end() ? *known : *names.emplace(name).first,
                              .stream = stream,
                              .time = kept});
}

void SpanKeeper::add_to_steps(std::string_view name, Interval time) {
  const SpillVector<Step>& steps = timeline_->steps;
  auto column = timeline_->scope_s.find(name);
  if (column == timeline_->scope_s.end()) {
    if (timeline_->scope_s.size() == max_scopes_per_step) return;
    column = timeline_->scope_s.emplace(name, steps.size()).first;
  }
  std::size_t i = 0;
  for (std::size_t end = steps.size(); i < end;) {  // The first step that ends after the span begins.
    const std::size_t middle = std::midpoint(i, end);
    if (host_begin_ns(middle + 1) <= time.begin_ns) {
      i = middle + 1;
    } else {
      end = middle;
    }
  }
  for (; i < steps.size() && host_begin_ns(i) < time.end_ns; ++i) {
    const std::int64_t ns = std::min(time.end_ns, host_begin_ns(i + 1)) - std::max(time.begin_ns, host_begin_ns(i));
    column->second[i] += static_cast<float>(to_seconds(ns));
  }
}

}  // namespace stepwatch::analysis
