#include "live/recent.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "log/phase_edge.hpp"
#include "measure/figures.hpp"
#include "timeline/tiler.hpp"

namespace stepwatch::analysis {
namespace {

void add_rates(const std::string& prefix, const Rates& rates, Metrics& metrics) {
  const auto add = [&](const char* name, std::optional<double> rate) {
    if (rate) metrics.push_back({.tag = prefix + name, .value = *rate});
  };
  add("steps_per_s", rates.steps_per_s);
  add("samples_per_s", rates.samples_per_s);
  add("tokens_per_s", rates.tokens_per_s);
  add("unpadded_tokens_per_s", rates.unpadded_tokens_per_s);
}

Metrics metrics_of(Timeline timeline) {
  Rank rank;
  rank.processes.push_back({.timeline = std::move(timeline)});
  const std::optional<Measured> measured = figures_of(rank).measured;
  if (!measured) return {};
  Metrics metrics{{.tag = "steps", .value = measured->steps},
                  {.tag = "wall_s", .value = measured->seconds},
                  {.tag = "step_ms", .value = measured->step_ms.mean},
                  {.tag = "step_max_ms", .value = measured->step_ms.max}};
  add_rates("", measured->throughput, metrics);
  add_rates("training_only_", measured->training_only, metrics);
  const bool lacks_forward = rank.processes[0].timeline.has_framework_work && measured->has_backward_without_forward();
  for (const log::Phase phase : log::phases) {
    if (phase == log::Phase::forward && lacks_forward) continue;
    metrics.push_back({.tag = std::string{name_of(phase)} + "_share", .value = measured->phase(phase).share});
  }
  return metrics;
}

}  // namespace

void StepFollower::add(log::Event event) {
  if (event.kind == log::Kind::gc_pause) {  // From any thread, so in no order with the rest.
    gc_pauses_.push_back(interval_of_pause(event));
  } else {
    // Each reading has the clock's calibration of its day, so times may step back a little between two.
    event.time_ns = now_ns_ = std::max(now_ns_, event.time_ns);
    finder_.add(event);
    if (log::phase_edge(event)) phase_edges_.push_back(event);
  }
  if (event.kind == log::Kind::gap || ++unreported_events_ > max_unreported_events) skip_step();
}

void StepFollower::skip_step() {
  finder_ = {};
  phase_edges_.clear();
  if (unreported_events_ > max_unreported_events) gc_pauses_.clear();
  unreported_events_ = 0;
  skips_step_ = true;
}

Metrics StepFollower::take() {
  FoundSteps found = finder_.take_steps();
  for (const log::Event& begin : found.left_open) std::erase(phase_edges_, begin);
  if (found.steps.empty()) return {};
  Timeline timeline;
  timeline.first_step_begin_ns = std::max(found.begin_ns, reported_until_ns_);
  timeline.end_ns = reported_until_ns_ = found.steps.back().end_ns;
  timeline.steps = std::move(found.steps);
  timeline.breaks = std::move(found.breaks);
  timeline.has_framework_work = found.has_framework_work;
  if (std::exchange(skips_step_, false)) {
    timeline.first_step_begin_ns = timeline.steps.front().end_ns;
    timeline.steps.erase(timeline.steps.begin(), timeline.steps.begin() + 1);
  }

  Tiler tiler{
      timeline.first_step_begin_ns, timeline.steps, found.evaluations, gc_pauses_, timeline.breaks, found.generations};
  for (const log::Event& event : phase_edges_) tiler.add(event);
  tiler.advance_to(timeline.end_ns);
  forget_until(timeline.end_ns);
  return metrics_of(std::move(timeline));
}

/// Keeps the begins of the phases that are open at that time.
void StepFollower::forget_until(std::int64_t time_ns) {
  std::vector<log::Event> kept;
  for (const log::Event& event : phase_edges_) {
    const auto edge = log::phase_edge(event);
    if (!edge || edge->is_begin || event.time_ns > time_ns) {
      if (event.time_ns <= time_ns && kept.size() >= max_open_spans) kept.clear();
      kept.push_back(event);
      continue;
    }
    const auto begin = std::ranges::find_if(kept.rbegin(), kept.rend(), [phase = edge->phase](const log::Event& open) {
      const auto other = log::phase_edge(open);
      return other && other->phase == phase;
    });
    if (begin != kept.rend()) kept.erase(std::prev(begin.base()));
  }
  phase_edges_ = std::move(kept);
  std::erase_if(gc_pauses_, [time_ns](const Interval& pause) { return pause.end_ns <= time_ns; });
  unreported_events_ = 0;
}

void DeviceFollower::add(const record::Excerpt& excerpt, StepFollower& follower) {
  for (const log::Event& event : excerpt.shared_events) {
    if (event.kind == log::Kind::device_reached)
      reached_->push_back({.logged_ns = event.time_ns, .value = event.value});
    if (event.kind == log::Kind::gc_pause) gc_pauses_.push_back(interval_of_pause(event));
  }
  held_.insert(held_.end(), excerpt.events.begin(), excerpt.events.end());
  for (; !held_.empty(); held_.pop_front()) {
    if (placer_.awaits(held_.front()) && held_.size() < StepFollower::max_unreported_events) break;
    pass_pauses(held_.front().time_ns, follower);
    follower.add(placer_.place(held_.front()));
  }
  placer_.forget_passed(*reached_);
  if (!held_.empty()) return;
  pass_pauses(std::numeric_limits<std::int64_t>::max(), follower);
  reached_->clear();  // What is left is about other threads.
}

void DeviceFollower::pass_pauses(std::int64_t before_ns, StepFollower& follower) {
  for (; !gc_pauses_.empty() && gc_pauses_.front().begin_ns < before_ns; gc_pauses_.pop_front()) {
    const auto [begin_ns, end_ns] = placer_.place(gc_pauses_.front());
    follower.add(
        {.time_ns = end_ns, .kind = log::Kind::gc_pause, .value = static_cast<std::uint64_t>(end_ns - begin_ns)});
  }
}

Metrics RecentSteps::take() {
  const record::Excerpt excerpt = record::read_since(bookmark_);
  if (excerpt.is_new_stream) follower_ = {};
  if (excerpt.is_new_stream || !excerpt.is_whole) device_ = {};
  if (!excerpt.is_whole) follower_.skip_step();
  device_.add(excerpt, follower_);
  return follower_.take();
}

void RecentSteps::start_now() {
  const record::Excerpt past = record::read_since(bookmark_);
  device_ = {};
  follower_ = StepFollower{past.events.empty() ? 0 : past.events.back().time_ns};
}

}  // namespace stepwatch::analysis
