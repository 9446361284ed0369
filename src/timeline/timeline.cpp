// Two passes over a log: the first finds the steps on every thread, the second fills them (track.hpp).
#include "timeline/timeline.hpp"

#include <iterator>
#include <limits>
#include <numeric>

#include "log/job_failure.hpp"
#include "log/phase_edge.hpp"
#include "log/site.hpp"
#include "timeline/device_time.hpp"
#include "timeline/resumption.hpp"
#include "timeline/scope_tree.hpp"
#include "timeline/span_keeper.hpp"
#include "timeline/step_finder.hpp"
#include "timeline/track.hpp"

namespace stepwatch::analysis {
namespace {

using log::Kind;

constexpr log::KindSet process_kinds{Kind::gc_pause,     Kind::device_reached, Kind::gauge,
                                     Kind::site_sample,  Kind::stack_sample,   Kind::optimizer_made,
                                     Kind::update_begin, Kind::dropped,        Kind::gap};

void note_process_event(const log::Event& event, Timeline& timeline, ProcessEvents& shared) {
  switch (event.kind) {
    case Kind::gc_pause:
      if (std::cmp_less_equal(event.value, event.time_ns)) shared.gc_pauses.push_back(interval_of_pause(event));
      break;
    case Kind::device_reached: shared.reached.push_back({.logged_ns = event.time_ns, .value = event.value}); break;
    case Kind::gauge:
      if ((event.value & log::gauge_mask) >= log::gauge_count) break;
      timeline.gauges[event.value & log::gauge_mask].push_back(
          {.time_ns = event.time_ns, .value = static_cast<double>(event.value >> log::gauge_bits)});
      break;
    case Kind::site_sample:
    case Kind::stack_sample: shared.site_samples.push_back(event); break;
    case Kind::optimizer_made:
    case Kind::update_begin: shared.segments.add(event); break;
    case Kind::dropped: timeline.dropped_events += event.value; break;
    case Kind::gap: timeline.has_gaps = true; break;
    default: break;
  }
}

/// Stable, for what is made of a few stretches that are in order. std::stable_sort would take a copy on the heap.
template <typename T>
void sort_by_time(SpillVector<T>& items, std::int64_t T::* time_ns) {
  const auto end_of_stretch = [&](T* first) { return std::ranges::is_sorted_until(first, items.end(), {}, time_ns); };
  while (end_of_stretch(items.begin()) != items.end()) {
    SpillVector<T> merged;
    merged.reserve(items.size());
    for (T* first = items.begin(); first != items.end();) {
      T* const middle = end_of_stretch(first);
      T* const last = end_of_stretch(middle);
      std::ranges::merge(first, middle, middle, last, std::back_inserter(merged), {}, time_ns, time_ns);
      first = last;
    }
    items = std::move(merged);
  }
}

void leave_out_until(std::int64_t time_ns, FoundSteps& found) {
  found.begin_ns = time_ns;
  found.steps.erase(found.steps.begin(), std::ranges::upper_bound(found.steps, time_ns, {}, &Step::end_ns));
  found.numbers.erase_if([time_ns](const GivenNumber& given) { return given.end_ns <= time_ns; });
}

void find_steps(const Resumption& resumption, const ReachedMarks& reached, const Timeline& timeline, Track& track,
                const auto& visit) {
  StepFinder finder = resumption.finders.contains(track.id) ? resumption.finders.at(track.id) : StepFinder{};
  DevicePlacer placer{reached};
  const log::GpuPlace gpu = timeline.properties.stall.value_or(log::Stall{}).gpu;
  std::size_t steps_before_gpu = std::numeric_limits<std::size_t>::max();
  log::for_each_event(*track.stream, [&](const log::Event& event) {
    const log::Event placed = placer.place(event);
    if (!track.ignores(placed)) finder.add(placed);
    if (event.kind == Kind::device_mark && gpu.is_behind() && event.value == gpu.mark) {
      steps_before_gpu = finder.steps_so_far();
    }
    visit(event, placed);
  });
  track.steps_past_stalled_gpu = finder.steps_so_far() - std::min(steps_before_gpu, finder.steps_so_far());
  track.found = std::move(finder).finish(timeline.status);
  if (resumption.since_ns) leave_out_until(*resumption.since_ns, track.found);
}

Track survey(std::uint64_t id, const log::Stream& stream, const Resumption& resumption, Timeline& timeline,
             ProcessEvents& shared) {
  Track track{.id = id, .stream = &stream, .found = {}, .left_open = {}};
  std::int64_t last_ns = 0;
  log::KindSet kinds{};
  find_steps(resumption, shared.reached, timeline, track, [&](const log::Event& event, const log::Event& placed) {
    last_ns = event.time_ns;
    kinds.add(event.kind);
    if (process_kinds.contains(event.kind)) note_process_event(placed, timeline, shared);
  });
  track.has_spans = kinds.contains(Kind::scope_begin);
  track.has_timers = kinds.contains(Kind::timer_begin);
  track.has_phases = kinds.overlaps(log::edge_kinds);
  if (!track.found.left_open.empty()) {
    track.left_open = std::move(track.found.left_open);
    find_steps(resumption, shared.reached, timeline, track, [](const log::Event&, const log::Event&) {});
  }
  timeline.end_ns = std::max(timeline.end_ns, last_ns);
  timeline.has_framework_work = timeline.has_framework_work || track.found.has_framework_work;
  return track;
}

/// Explicit steps outweigh any number of detected ones, and those any number of presumed ones.
std::pair<bool, bool> kind_of_steps(const Track& track) {
  return {track.found.is_explicit, !track.found.is_presumed && !track.found.steps.empty()};
}

/// The thread that ends the most steps.
Track& training_track(std::vector<Track>& tracks) {
  return *std::ranges::max_element(tracks, {}, [](const Track& track) {
    return std::tuple{kind_of_steps(track), track.found.steps.size(), track.found.has_framework_work, track.has_spans};
  });
}

/// Steps that other threads end are steps too.
void collect_steps(std::vector<Track>& tracks, Track& training, Timeline& timeline) {
  timeline.first_step_begin_ns = training.found.begin_ns;
  timeline.has_explicit_steps = training.found.is_explicit;
  timeline.has_presumed_steps = training.found.is_presumed;
  timeline.tokens_are_of_inputs = training.found.tokens_are_of_inputs;
  timeline.max_steps_at_once = training.found.max_steps_at_once;
  timeline.rollouts = std::move(training.found.rollouts);
  SpillVector<GivenNumber> numbers;
  for (Track& track : tracks) {
    if (kind_of_steps(track) < kind_of_steps(training)) continue;
    timeline.sample_source = std::max(timeline.sample_source, track.found.sample_source);
    numbers.append(track.found.numbers);
    track.trains = &track == &training || !track.found.steps.empty();
    if (!track.trains) continue;
    timeline.left_open.insert(timeline.left_open.end(), track.left_open.begin(), track.left_open.end());
    if (&track == &training) continue;
    timeline.first_step_begin_ns = std::min(timeline.first_step_begin_ns, track.found.begin_ns);
    timeline.steps.append(track.found.steps);
  }
  if (timeline.steps.empty()) {
    timeline.steps = std::move(training.found.steps);
    timeline.breaks = std::move(training.found.breaks);
  } else {
    timeline.steps.append(training.found.steps);
    sort_by_time(timeline.steps, &Step::end_ns);
  }
  timeline.steps_past_stalled_gpu = std::min(training.steps_past_stalled_gpu, timeline.steps.size());
  sort_by_time(numbers, &GivenNumber::end_ns);
  for (const auto& [end_ns, number] : numbers) {
    timeline.renumbered.push_back({.step = timeline.step_at(end_ns), .number = number});
  }
}

void sum_scopes(const log::Contents& contents, const Track& track, bool is_main, const ProcessEvents& shared,
                SpanKeeper& keeper, Timeline& timeline) {
  // Phases that tile no step have nowhere else to be shown.
  const bool with_phases = track.has_phases && (!track.trains || timeline.steps.empty());
  if (!track.has_spans && !with_phases) return;
  SpanVisitor keep;
  if (keeper.wants_anything()) {
    keep = [&](std::string_view name, Interval time) {
      keeper.add(is_main ? Span::Type::scope : Span::Type::background, name, is_main ? 0 : track.id, time);
    };
  }
  const OutsideClock outside =
      is_main ? OutsideClock{timeline, {track.found.evaluations, track.found.generations, shared.gc_pauses}}
              : OutsideClock{};
  std::vector<ScopeNode> tree =
      scope_tree(contents, *track.stream, shared.reached, with_phases, timeline.end_ns, outside, keep);
  if (is_main) {
    merge_scopes(tree, timeline.scopes.main);
    return;
  }
  std::ranges::move(tree, std::back_inserter(timeline.scopes.background));
}

}  // namespace

std::uint64_t Timeline::number(std::size_t step) const {
  const auto* const later = std::ranges::upper_bound(renumbered, step, {}, &Renumbering::step);
  if (later == renumbered.begin()) return step + 1;
  const auto& [from_step, from_number] = *std::prev(later);
  return from_number + (step - from_step);
}

double Timeline::tracing_s(std::size_t step) const {
  const StepPhases& untraced = untraced_phases(step);
  if (&untraced == &steps[step].phase_s) return 0;
  return std::transform_reduce(untraced.begin(), untraced.end(), steps[step].phase_s.begin(), 0.0, std::plus{},
                               [](float without, float with) { return with - without; });
}

Timeline build_timeline(const log::Contents& contents, log::Status status, const SpanOptions& span_options) {
  return resume_timeline(contents, status, {}, span_options).timeline;
}

ResumedTimeline resume_timeline(const log::Contents& contents, log::Status status, const Resumption& resumption,
                                const SpanOptions& span_options) {
  Timeline timeline;
  timeline.properties = parse_properties(contents.properties);
  timeline.status = timeline.properties.ending.value_or(status);
  timeline.end_ns = timeline.properties.end_ns;
  // After a kill, the events of a torn chunk are in the salvaged tail.
  const bool tear_is_loss = !timeline.properties.ending;
  timeline.lost_bytes = contents.damaged_bytes + (tear_is_loss ? contents.torn_bytes : 0);

  ProcessEvents shared;
  std::vector<Track> tracks;
  tracks.reserve(contents.streams.size());
  for (const auto& [id, stream] : contents.streams) tracks.push_back(survey(id, stream, resumption, timeline, shared));
  if (tracks.empty()) return {.timeline = std::move(timeline)};
  std::ranges::sort(shared.gc_pauses, {}, &Interval::begin_ns);
  sort_by_time(shared.site_samples, &log::Event::time_ns);  // Only a damaged log has them in several streams.
  for (SpillVector<Reading>& readings : timeline.gauges) sort_by_time(readings, &Reading::time_ns);

  Track& training = training_track(tracks);
  collect_steps(tracks, training, timeline);
  SpanKeeper keeper{span_options, timeline};
  fill_steps(tracks, training, shared, keeper, timeline);
  timeline.segment_starts = shared.segments.starts_in(timeline);
  for (const Track& track : tracks) sum_scopes(contents, track, &track == &training, shared, keeper, timeline);
  // All at once, because there may be thousands of threads, each with names of its own.
  merge_scopes(std::exchange(timeline.scopes.background, {}), timeline.scopes.background);
  if (std::ranges::any_of(tracks, &Track::has_timers)) {
    merge_scopes(timer_totals(contents, timeline.end_ns, keeper), timeline.scopes.timers);
  }
  return {.timeline = std::move(timeline), .training_stream = training.id};
}

}  // namespace stepwatch::analysis
