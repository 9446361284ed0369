// The second pass over a log: it gives the steps their phases, samples and waits.
#include <numeric>
#include <utility>

#include "timeline/input_waits.hpp"
#include "timeline/phase_lines.hpp"
#include "timeline/step_cursor.hpp"
#include "timeline/tiler.hpp"
#include "timeline/traced_steps.hpp"
#include "timeline/track.hpp"

namespace stepwatch::analysis {
namespace {

using log::Kind;

/// A step of one of several threads lasts from the end of the step before it, on any thread. That leaves a gap between
/// two trials, and cuts the steps of trials that run at once.
void fit_phases(StepPhases& phase_s, float step_s) {
  const float own_s = std::reduce(phase_s.begin(), phase_s.end());
  if (own_s <= step_s) {
    phase_s[index_of(log::Phase::other)] += step_s - own_s;
    return;
  }
  for (float& seconds : phase_s) seconds *= step_s / own_s;
}

/// What a rank does with the others.
class ExchangeCollector {
 public:
  explicit ExchangeCollector(Timeline& timeline)
      : timeline_(&timeline), collectives_(timeline.properties.stall.value_or(log::Stall{}).gpu), step_(timeline) {
    const ProcessProperties& process = timeline.properties;
    if (const log::ProcessGroup* pipeline = process.group_for(log::GroupRole::pipeline)) {
      const std::vector<std::int64_t> ranks = pipeline->ranks();
      const auto stage = std::ranges::find(ranks, process.rank.value_or(0)) - ranks.begin();
      passes_.emplace(static_cast<std::uint16_t>(stage), process.is_imported);
    }
  }

  void add(const log::Event& placed) {
    // What begins as a step ends is the next one's.
    const std::int64_t time_ns = placed.time_ns + (placed.kind == Kind::phase_begin ? 1 : 0);
    const std::size_t step = step_.at(time_ns);
    const bool is_in_step = step < timeline_->steps.size() && placed.time_ns >= timeline_->first_step_begin_ns;
    if (passes_ && is_in_step) passes_->add(placed, step, waits_within_stage());
    collectives_.add(placed, is_in_step ? std::optional{step} : std::nullopt);
  }

  void finish() && {
    timeline_->collectives = std::move(collectives_).finish();
    if (passes_) timeline_->pipeline_passes = std::move(*passes_).finish();
  }

 private:
  [[nodiscard]] bool waits_within_stage() const {
    const log::ProcessGroup* const group = timeline_->properties.group(collectives_.group());
    return group != nullptr && (group->role == log::GroupRole::tensor || group->role == log::GroupRole::context);
  }

  Timeline* timeline_;
  CollectiveCollector collectives_;
  std::optional<PassCollector> passes_;
  StepCursor step_;
};

class StepFiller {
 public:
  StepFiller(ProcessEvents& process, SpanKeeper& keeper, Timeline& timeline)
      : process_(&process),
        keeper_(&keeper),
        timeline_(&timeline),
        samples_(process.site_samples),
        sampled_step_(timeline) {}

  /// `steps` are the track's own. Returns the phase that it ended in.
  log::Phase fill(const Track& track, bool is_main, std::int64_t begin_ns, std::span<Step> steps) {
    Timeline& timeline = *timeline_;
    Tiler tiler{
        begin_ns, steps, track.found.evaluations, process_->gc_pauses, timeline.breaks, track.found.generations};
    if (keeper_->wants_spans()) keep_tiles(tiler, track, !is_main && timeline.has_concurrent_steps);
    const Interval training{.begin_ns = timeline.first_step_begin_ns,
                            .end_ns = timeline.begin_ns(timeline.steps.size())};
    std::array<Step, 2> outside{
        {{.end_ns = training.begin_ns, .counts = {}}, {.end_ns = timeline.end_ns, .counts = {}}}};
    Tiler startup{0, std::span{outside}.first(1), track.found.evaluations, {}, timeline.breaks};
    Tiler shutdown{training.end_ns, std::span{outside}.last(1), track.found.evaluations, {}, timeline.breaks};

    InputWaitCollector waits{timeline, process_->gc_pauses};
    LoopHabitsCollector habits;
    std::optional<ExchangeCollector> exchanges;
    if (is_main && !timeline.properties.groups.empty()) exchanges.emplace(timeline);
    DevicePlacer placer{process_->reached};
    HostView host{timeline};
    const bool has_marks = is_main && !process_->reached.empty();
    log::for_each_event(*track.stream, [&](const log::Event& event) {
      const log::Event placed = placer.place(event);
      if (track.ignores(placed)) return;
      if (has_marks) host.add(event, placed, placer, tiler.open_phase());
      if (!samples_.empty() && samples_.front().time_ns < placed.time_ns) keep_samples(begin_ns, placed.time_ns, tiler);
      if (event.kind == Kind::traced) traced_.push_back(placed);
      tiler.add(placed);
      if (startup.steps_left() > 0) startup.add(placed);
      if (placed.time_ns >= training.end_ns) shutdown.add(placed);
      waits.add(placed, event.time_ns, tiler.is_evaluating());
      habits.add(placed, tiler.is_evaluating());
      if (exchanges) exchanges->add(placed);
    });
    for (Tiler* each : {&tiler, &startup, &shutdown}) each->advance_to(timeline.end_ns);
    waits.finish();
    for (std::size_t i = 0; i < log::phase_count; ++i) {
      timeline.startup_phase_s[i] = std::max(timeline.startup_phase_s[i], outside.front().phase_s[i]);
      timeline.shutdown_phase_s[i] = std::max(timeline.shutdown_phase_s[i], outside.back().phase_s[i]);
    }
    if (has_marks) keeper_->set_host_bounds(host.take_step_bounds());
    if (is_main) timeline.habits = habits.finish();
    if (exchanges) std::move(*exchanges).finish();
    return tiler.last_phase();
  }

  [[nodiscard]] std::span<const log::Event> traced() const { return traced_; }

 private:
  void keep_tiles(Tiler& tiler, const Track& track, bool is_apart) {
    tiler.on_tile = [this, &track, is_apart](log::Phase phase, Interval time) {
      keeper_->add(is_apart ? Span::Type::background : Span::Type::phase, name_of(phase), is_apart ? track.id : 0,
                   time);
    };
  }

  /// Only the tiling knows of phases that are the user's scopes, of evaluation, and of a GPU that was still busy. The
  /// samples are of the thread that began to train first, until that has ended.
  void keep_samples(std::int64_t begin_ns, std::int64_t until_ns, Tiler& tiler) {
    for (; !samples_.empty() && samples_.front().time_ns < until_ns; samples_ = samples_.subspan(1)) {
      const auto [time_ns, kind, value] = samples_.front();
      tiler.advance_to(time_ns);
      if (tiler.steps_left() == 0) return;
      if (time_ns <= begin_ns || tiler.is_in_break()) continue;
      if (kind == Kind::site_sample && tiler.latest_tile() != log::Phase::other) continue;
      timeline_->samples.push_back({.step = static_cast<std::uint32_t>(sampled_step_.at(time_ns + 1)),
                                    .stack = kind == Kind::site_sample ? log::StackSample::of_site_sample(value)
                                                                       : log::StackSample::of_value(value),
                                    .phase = tiler.latest_tile()});
    }
  }

  ProcessEvents* process_;
  SpanKeeper* keeper_;
  Timeline* timeline_;
  std::span<const log::Event> samples_;
  StepCursor sampled_step_;
  std::vector<log::Event> traced_;
};

/// Whether other threads end steps during two of these in a row. A pool's thread may also pause for another's trial.
bool takes_turns(std::span<const Step> steps, const Timeline& timeline) {
  const auto is_interrupted = [&](std::size_t i) {
    return timeline.step_at(steps[i].end_ns) > timeline.step_at(steps[i - 1].end_ns) + 1;
  };
  for (std::size_t i = 2; i < steps.size(); ++i) {
    if (is_interrupted(i) && is_interrupted(i - 1)) return true;
  }
  return false;
}

/// Each thread's steps get their phases from its own events. Returns the phase that the last to train ended in.
log::Phase fill_from_threads(std::span<Track* const> tracks, const Track& main, bool is_cut_short, StepFiller& filler,
                             Timeline& timeline) {
  log::Phase last_phase = log::Phase::other;
  std::int64_t latest_ns = 0;
  for (const Track* track : tracks) {
    timeline.has_concurrent_steps = timeline.has_concurrent_steps || takes_turns(track->found.steps, timeline);
    latest_ns = std::max(latest_ns, track->found.steps.back().end_ns);
  }
  for (Track* track : tracks) {
    SpillVector<Step>& steps = track->found.steps;
    const bool ends_last = steps.back().end_ns == latest_ns;
    if (is_cut_short && ends_last) steps.push_back(timeline.steps.back());
    const log::Phase phase = filler.fill(*track, track == &main, track->found.begin_ns, steps);
    if (ends_last) last_phase = phase;
    for (const Step& step : steps) timeline.steps[timeline.step_at(step.end_ns)].phase_s = step.phase_s;
  }
  for (std::size_t i = 0; i < timeline.steps.size(); ++i) {
    fit_phases(timeline.steps[i].phase_s, static_cast<float>(to_seconds(timeline.duration_ns(i))));
  }
  return last_phase;
}

}  // namespace

void fill_steps(std::span<Track> tracks, const Track& main, ProcessEvents& process, SpanKeeper& keeper,
                Timeline& timeline) {
  std::vector<Track*> training;
  for (Track& track : tracks) {
    if (track.trains) training.push_back(&track);
  }
  std::ranges::sort(training, {}, [](const Track* track) { return track->found.begin_ns; });
  const auto is_unfinished = [](const Track* track) { return track->found.has_unfinished_step; };
  const bool is_cut_short = timeline.status != log::Status::finished && std::ranges::any_of(training, is_unfinished);
  if (is_cut_short) timeline.steps.push_back({.end_ns = timeline.end_ns, .counts = {}});

  place_pauses(*main.stream, process.reached, process.gc_pauses);
  StepFiller filler{process, keeper, timeline};
  const log::Phase last_phase = training.size() > 1
                                    ? fill_from_threads(training, main, is_cut_short, filler, timeline)
                                    : filler.fill(main, true, timeline.first_step_begin_ns, timeline.steps);
  if (is_cut_short) {
    timeline.partial_step = {.step = timeline.steps.back(), .phase = last_phase};
    timeline.steps.pop_back();
  }
  claim_phase_lines(timeline);
  add_traced_steps(filler.traced(), timeline);
}

}  // namespace stepwatch::analysis
