#include "live/log_window.hpp"

#include <algorithm>
#include <utility>

#include "live/thresholds.hpp"
#include "log/job_failure.hpp"
#include "log/phase_edge.hpp"
#include "timeline/tiler.hpp"

namespace stepwatch::analysis {
namespace {

std::int64_t base_time_ns(std::string_view payload) {
  std::uint64_t base_ns = 0;
  return log::take_varint(payload, base_ns) ? static_cast<std::int64_t>(std::min(base_ns, log::time_limit_ns)) : 0;
}

std::int64_t last_event_ns(std::string_view payload) {
  std::int64_t time_ns = 0;
  log::for_each_event({payload}, [&time_ns](const log::Event& event) { time_ns = event.time_ns; });
  return time_ns;
}

/// No event of the first chunk is later than this.
std::int64_t first_chunk_end_ns(const std::deque<std::string>& payloads) {
  return payloads.size() > 1 ? base_time_ns(payloads[1]) : last_event_ns(payloads.front());
}

std::size_t steps_ended_by(const Timeline& timeline, std::int64_t time_ns) {
  return static_cast<std::size_t>(std::ranges::upper_bound(timeline.steps, time_ns, {}, &Step::end_ns) -
                                  timeline.steps.begin());
}

}  // namespace

std::size_t LogWindow::add(std::string_view bytes) {
  facts_.torn_bytes = 0;
  log::index_file(bytes, facts_);
  if (has_skipped_) facts_.damaged_bytes = 0;  // A skip lands within a chunk.
  for (const auto& [stream, payloads] : std::exchange(facts_.streams, {})) {
    Chunks& chunks = streams_[stream];
    for (const std::string_view payload : payloads) {
      chunks.payloads.emplace_back(payload);
      chunks.bytes += payload.size();
      bytes_ += payload.size();
    }
  }
  return facts_.torn_bytes;
}

Timeline LogWindow::timeline(log::Status status) {
  for (const auto& [stream, chunks] : streams_) {
    facts_.streams[stream].assign(chunks.payloads.begin(), chunks.payloads.end());
  }
  ResumedTimeline resumed = resume_timeline(facts_, status, resumption_);
  facts_.streams.clear();

  if (resumed.timeline.has_explicit_steps && !std::exchange(has_explicit_steps_, true)) {
    earlier_.steps = 0;  // The first step() overrides what was detected until then.
    first_number_.reset();
  }
  Timeline& timeline = resumed.timeline;
  has_given_numbers_ = has_given_numbers_ || !timeline.renumbered.empty();
  timeline.numbers_are_counted = !has_given_numbers_ || has_skipped_;
  if (first_number_ && (timeline.renumbered.empty() || timeline.renumbered.front().step > 0)) {
    timeline.renumbered.push_back({.step = 0, .number = *first_number_});
    std::ranges::rotate(timeline.renumbered, timeline.renumbered.end() - 1);
  }
  if (timeline.loader) loader_ = timeline.loader;
  timeline.loader = loader_;
  training_stream_ = resumed.training_stream;
  const std::size_t steps = earlier_.steps + timeline.steps.size();
  if (std::exchange(steps_in_all_, steps) != steps) trimmed_since_step_ = 0;
  return std::move(timeline);
}

std::size_t LogWindow::surplus_steps(const Timeline& timeline, std::size_t budget) const {
  const std::size_t steps = timeline.steps.size();
  if (steps <= threshold::min_window_steps) return 0;
  const std::int64_t end_ns = timeline.steps.back().end_ns;
  const std::size_t affordable = budget / ((bytes_ / steps) + threshold::step_cost_bytes);
  const std::size_t wanted =
      std::max(steps_ended_by(timeline, end_ns - threshold::window_ns), steps - std::min(steps, affordable));
  return std::min(
      {wanted, steps - threshold::min_window_steps, steps_ended_by(timeline, end_ns - threshold::min_window_ns)});
}

void LogWindow::forget_steps(const Timeline& timeline, std::size_t count) {
  if (count == 0) return;
  if (!earlier_.begin_ns) earlier_.begin_ns = timeline.first_step_begin_ns;
  earlier_.steps += count;
  for (std::size_t i = 0; i < count; ++i) earlier_.counts += timeline.steps[i].counts;
  first_number_ = timeline.number(count);
  resumption_.since_ns = timeline.begin_ns(count);

  const std::int64_t lead_in_ns = timeline.begin_ns(count - 1);
  for (auto& [stream, chunks] : streams_) {
    while (!chunks.payloads.empty() && first_chunk_end_ns(chunks.payloads) < lead_in_ns) {
      drop_first_chunk(stream, chunks);
    }
    if (chunks.dropped_until_ns <= lead_in_ns) resumption_.finders[stream].take_steps();
  }
}

void LogWindow::drop_first_chunk(std::uint64_t stream, Chunks& chunks) {
  StepFinder& finder = resumption_.finders[stream];
  log::for_each_event({chunks.payloads.front()}, [&](const log::Event& event) {
    finder.add(event);
    chunks.dropped_until_ns = event.time_ns;
    if (event.kind == log::Kind::dropped) earlier_.dropped_events += event.value;
  });
  chunks.bytes -= chunks.payloads.front().size();
  bytes_ -= chunks.payloads.front().size();
  chunks.payloads.pop_front();
}

void LogWindow::trim(std::size_t budget) {
  const std::size_t max_bytes = steps_in_all_ == 0 ? budget : budget * threshold::max_budgets_a_window;
  while (bytes_ > max_bytes) {
    auto& [stream, chunks] =
        *std::ranges::max_element(streams_, {}, [](const auto& entry) { return entry.second.bytes; });
    if (chunks.payloads.size() == 1) break;
    if (stream != 0) trimmed_since_step_ += chunks.payloads.front().size();  // The process's own stream has no work.
    drop_first_chunk(stream, chunks);
  }
  if (trimmed_since_step_ <= budget * threshold::max_budgets_a_window) return;
  // The finders hold all work that no step has ended, and none seems to be coming.
  const Timeline latest = timeline(log::Status::running);
  if (std::exchange(trimmed_since_step_, 0) == 0) return;
  forget_steps(latest, latest.steps.size());
  resumption_.finders.clear();
}

void LogWindow::skip_ahead(const Timeline& timeline) {
  const std::int64_t end_ns = latest_event_ns();
  earlier_.steps += timeline.steps.size();
  for (auto& [stream, chunks] : streams_) {
    while (!chunks.payloads.empty()) drop_first_chunk(stream, chunks);
    StepFinder& finder = resumption_.finders[stream];
    finder.add({.time_ns = chunks.dropped_until_ns, .kind = log::Kind::gap});
    finder.take_steps();
  }
  resumption_.since_ns = end_ns;
  facts_.properties.erase(log::key::stall);  // Its withdrawal may be skipped.
  // A preview has no lines, and parsing them for each of a thousand ranks takes seconds.
  std::erase_if(facts_.properties, [](const auto& property) {
    const std::string& key = property.first;
    return key.starts_with(log::key::site_prefix) || key.starts_with(log::key::source_prefix) ||
           key.starts_with(log::key::trace_prefix);
  });
  has_skipped_ = true;
}

std::size_t LogWindow::steps_across_skip(const Timeline& timeline) const {
  const auto begin_ns = [this](std::uint64_t stream) {
    const auto found = streams_.find(stream);
    return found == streams_.end() || found->second.payloads.empty() ? 0 : base_time_ns(found->second.payloads.front());
  };
  // The process's own stream says when the GPU reached the marks.
  const std::int64_t whole_ns = std::max(begin_ns(training_stream_), timeline.has_device_time ? begin_ns(0) : 0);
  // The step after the one under way may still get a batch that was fetched for another.
  return std::min(steps_ended_by(timeline, whole_ns) + timeline.max_steps_at_once + 1, timeline.steps.size());
}

std::size_t LogWindow::trimmed_steps(const Timeline& timeline) const {
  const auto training = streams_.find(training_stream_);
  if (training == streams_.end() || training->second.dropped_until_ns <= timeline.first_step_begin_ns) return 0;
  return std::min(steps_ended_by(timeline, training->second.dropped_until_ns) + 1, timeline.steps.size());
}

std::int64_t LogWindow::latest_event_ns() const {
  std::int64_t time_ns = 0;
  for (const auto& [stream, chunks] : streams_) {
    if (!chunks.payloads.empty()) time_ns = std::max(time_ns, last_event_ns(chunks.payloads.back()));
  }
  return time_ns;
}

LastPhase LogWindow::last_phase() const {
  const auto training = streams_.find(training_stream_);
  if (training == streams_.end()) return {};
  const std::deque<std::string>& payloads = training->second.payloads;
  Tiler tiler{0, {}, {}, {}};
  std::int64_t since_ns = resumption_.since_ns.value_or(0);
  log::for_each_event({payloads.begin(), payloads.end()}, [&](const log::Event& event) {
    tiler.add(event);
    if (phase_edge(event) || event.kind == log::Kind::step) since_ns = event.time_ns;
  });
  return {.phase = tiler.last_phase(), .since_ns = since_ns};
}

}  // namespace stepwatch::analysis
