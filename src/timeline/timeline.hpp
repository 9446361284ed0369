// What one process did, derived from its log.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/intervals.hpp"
#include "base/spill_vector.hpp"
#include "log/decoder.hpp"
#include "log/event.hpp"
#include "log/gauges.hpp"
#include "log/step_range.hpp"
#include "timeline/collective_use.hpp"
#include "timeline/loop_habits.hpp"
#include "timeline/pipeline_passes.hpp"
#include "timeline/process_properties.hpp"
#include "timeline/reading.hpp"

namespace stepwatch::analysis {

/// Deeper nesting means begins that never end; the oldest are then given up, so that searching stays quick.
inline constexpr std::size_t max_open_spans = 1024;

/// Of a `gc_pause` event.
inline Interval interval_of_pause(const log::Event& pause) {
  return {.begin_ns = pause.time_ns - static_cast<std::int64_t>(pause.value), .end_ns = pause.time_ns};
}

/// A sum that is unknown until something is added. Half the size of an optional, and there are millions.
class Count {
 public:
  Count() = default;
  explicit Count(std::uint64_t value) : value_(static_cast<double>(value)) {}

  [[nodiscard]] bool is_known() const { return value_ >= 0; }
  [[nodiscard]] double or_zero() const { return is_known() ? value_ : 0; }
  [[nodiscard]] Count otherwise(Count other) const { return is_known() ? *this : other; }
  [[nodiscard]] Count times(double factor) const {
    Count product = *this;
    if (is_known()) product.value_ *= factor;
    return product;
  }

  Count& operator+=(Count other) {
    if (other.is_known()) value_ = or_zero() + other.value_;
    return *this;
  }

 private:
  double value_ = -1;
};

struct Counts {
  Count samples;
  Count tokens;
  Count unpadded_tokens;

  [[nodiscard]] Counts times(double factor) const {
    return {.samples = samples.times(factor),
            .tokens = tokens.times(factor),
            .unpadded_tokens = unpadded_tokens.times(factor)};
  }
  Counts& operator+=(const Counts& other) {
    samples += other.samples;
    tokens += other.tokens;
    unpadded_tokens += other.unpadded_tokens;
    return *this;
  }
};

using StepPhases = std::array<float, log::phase_count>;

/// It begins where the one before it ends.
struct Step {
  std::int64_t end_ns = 0;
  Counts counts;
  StepPhases phase_s{};
  bool is_traced = false;  ///< It is among the timeline's `traced_steps`.
};

/// A step whose number is not the last one's plus one.
struct Renumbering {
  std::size_t step = 0;
  std::uint64_t number = 0;

  friend bool operator==(const Renumbering&, const Renumbering&) = default;
};

struct TracedStep {
  std::uint64_t trace = 0;  ///< Its number among the properties' traces.
  StepPhases phase_s{};     ///< Without what the tracing added.
};

/// Weakest first.
enum class SampleSource : std::uint8_t { none, loader, input, batch, step };

/// Waiting during which the batch's producer was watched.
struct WatchedWait {
  float seconds = 0;
  float hand_over_s = 0;  ///< Passing finished batches from a worker to the loop.
  float busy_s = 0;       ///< The rest, as far as the producer was on a core or waiting for one.

  WatchedWait& operator+=(const WatchedWait& other) {
    seconds += other.seconds;
    hand_over_s += other.hand_over_s;
    busy_s += other.busy_s;
    return *this;
  }
};

/// What is known about one step's waits for training data.
struct InputWait {
  std::size_t step = 0;
  float hidden_s = 0;          ///< Behind the GPU's work, and so not in the `data` phase.
  float worker_startup_s = 0;  ///< Starting and stopping a loader's workers.
  // Waits that are far longer than the quick ones may have another reason, so neither kind speaks for the other.
  float long_s = 0;
  float long_squares = 0;  ///< The sum of their squares, in seconds.
  WatchedWait of_long{};   // NOLINT(readability-redundant-member-init): callers may leave these out.
  WatchedWait of_usual{};  // NOLINT(readability-redundant-member-init)
};

/// A look at a stack, with where the training was at that moment.
struct Sample {
  std::uint32_t step = 0;
  log::StackSample stack;
  log::Phase phase = log::Phase::other;
};

struct LoaderSettings {
  std::uint64_t workers = 0;
  std::optional<std::uint64_t> batch_size;
};

struct Rollouts {
  SpillVector<Reading> tokens;  ///< That each generated, if known, at its end.
  bool lack_cache = false;      ///< A loop gives the model all the tokens so far, for each new one.
};

struct ScopeNode {
  std::string name;
  std::optional<log::Phase> phase;  ///< If it is a phase that tiles no step.
  std::uint64_t count = 0;
  double total_ns = 0;  ///< Over 16,000 ranks, an integer would overflow within a week.
  std::int64_t max_ns = 0;
  std::uint64_t device_count = 0;  ///< Calls that were timed on the GPU too.
  double device_ns = 0;
  /// The host's time in it that went to `other`, for each `step_group_of`. A call around a pass or an update has none.
  std::vector<double> outside_ns;
  std::vector<ScopeNode> children;

  [[nodiscard]] double seconds() const { return total_ns / 1e9; }
  [[nodiscard]] double device_seconds() const { return device_ns / 1e9; }

  void add_call(Interval time) {
    ++count;
    total_ns += static_cast<double>(time.end_ns - time.begin_ns);
    max_ns = std::max(max_ns, time.end_ns - time.begin_ns);
  }
};

struct ScopeTrees {
  std::vector<ScopeNode> main;  ///< On the training thread.
  std::vector<ScopeNode> background;
  std::vector<ScopeNode> timers;

  /// With their public names.
  [[nodiscard]] auto tracks() const {
    return std::array{std::pair{"main", &main}, std::pair{"background", &background}, std::pair{"timers", &timers}};
  }
};

using log::StepRange;

/// What a timeline keeps only on request, because it can be large.
struct SpanOptions {
  bool scopes_per_step = false;
  std::optional<StepRange> spans;  ///< Every single span during these steps.
};

struct Span {
  /// A phase is a piece of the tiling. Phases that tile nothing are scopes, of the training or another thread.
  enum class Type : std::uint8_t { phase, scope, background, timer };

  Type type = Type::phase;
  std::string_view name;     ///< One of the timeline's `span_names`.
  std::uint64_t stream = 0;  ///< Of a background span.
  Interval time;
};

/// A step that had begun when the log ended.
struct PartialStep {
  Step step;
  log::Phase phase = log::Phase::other;  ///< Open at the end, or left by an exception.
};

struct Timeline {
  ProcessProperties properties;
  std::size_t log_index = 0;  ///< For a caller that must find its log again, after a job has sorted the timelines.
  log::Status status = log::Status::finished;
  std::int64_t end_ns = 0;  ///< Like all times here, since the log's origin.

  std::int64_t first_step_begin_ns = 0;
  SpillVector<Step> steps;
  std::optional<double> later_median_ns;  ///< If it was worked out while the steps were still in memory.
  SpillVector<Renumbering> renumbered;    ///< In order.
  bool numbers_are_counted = false;       ///< `renumbered` only counts on from the steps before a live window.
  std::optional<PartialStep> partial_step;
  /// The steps that begin a new segment of the run, as a sweep's next trial does: a new model, with a new optimizer.
  std::vector<std::size_t> segment_starts;
  /// Between the cells of a notebook. They lie within steps, but are no part of their lengths or phases.
  Times breaks;
  StepPhases startup_phase_s{};   ///< Before the first step.
  StepPhases shutdown_phase_s{};  ///< After the last.
  /// The begins of phases that stayed open through whole steps, and were therefore ignored.
  std::vector<log::Event> left_open;
  bool has_concurrent_steps = false;  ///< Several threads trained at the same time.
  SampleSource sample_source = SampleSource::none;
  bool tokens_are_of_inputs = false;  ///< Rather than of batches, or given.
  bool has_explicit_steps = false;
  bool has_presumed_steps = false;      ///< Each is one backward pass, for want of an optimizer.
  std::uint64_t max_steps_at_once = 1;  ///< One call's time is shared evenly among so many.
  bool has_framework_work = false;      ///< Some batch, forward or backward was seen.

  SpillVector<InputWait> input_waits;    ///< Only for steps that have any. Late steps share one.
  std::size_t training_batches = 0;      ///< That its steps fetched.
  std::optional<LoaderSettings> loader;  ///< Of the training loader that was waited for longest.
  LoopHabits habits;
  Rollouts rollouts;
  CollectiveUse collectives;
  std::vector<StepPasses> pipeline_passes;  ///< Of some steps, in order.
  SpillVector<Sample> samples;              ///< In the order of their steps.
  std::map<std::size_t, TracedStep> traced_steps;
  bool has_few_sites = false;  ///< Only the costliest were kept, and no module.
  ScopeTrees scopes;
  std::array<SpillVector<Reading>, log::gauge_count> gauges;  ///< Each in time order.
  bool has_device_time = false;  ///< Steps and phases begin and end when the GPU reached them.
  /// With device time, for each step: how much of `other` the GPU was surely busy, with work launched in it.
  SpillVector<float> other_on_device_s;
  /// The same of `communication`, where a collective's kernel waits. Empty if there is none.
  SpillVector<float> communication_on_device_s;
  /// That the host ended after it had queued the mark which the `stall` names.
  std::size_t steps_past_stalled_gpu = 0;

  // As the SpanOptions asked.
  std::map<std::string, SpillVector<float>, std::less<>> scope_s;  ///< For each step, summed over threads.
  SpillVector<Span> spans;
  std::shared_ptr<std::set<std::string, std::less<>>> span_names;

  std::uint64_t dropped_events = 0;
  bool has_gaps = false;  ///< Steps or phases were among the dropped events.
  std::uint64_t lost_bytes = 0;

  [[nodiscard]] std::int64_t begin_ns(std::size_t step) const {
    return step == 0 ? first_step_begin_ns : steps[step - 1].end_ns;
  }
  /// Of the steps from `first` up to `end`, without the breaks.
  [[nodiscard]] std::int64_t duration_ns(std::size_t first, std::size_t end) const {
    const Interval time{.begin_ns = begin_ns(first), .end_ns = begin_ns(end)};
    return time.length_ns() - (breaks.empty() ? 0 : overlap_ns(breaks, time));
  }
  [[nodiscard]] std::int64_t duration_ns(std::size_t step) const { return duration_ns(step, step + 1); }
  /// The one that is under way at that time, or the number of steps after the last.
  [[nodiscard]] std::size_t step_at(std::int64_t time_ns) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(steps, time_ns, {}, &Step::end_ns) - steps.begin());
  }
  /// Whether tracing made the step longer. In an imported run it did so to all, and none is set apart.
  [[nodiscard]] bool was_traced(std::size_t step) const { return steps[step].is_traced && !properties.is_imported; }
  [[nodiscard]] const StepPhases& untraced_phases(std::size_t step) const {
    return steps[step].is_traced ? traced_steps.at(step).phase_s : steps[step].phase_s;
  }
  /// What `untraced_phases` leaves out of a step.
  [[nodiscard]] double tracing_s(std::size_t step) const;
  [[nodiscard]] const SpillVector<Reading>& readings(log::Gauge gauge) const { return gauges[index_of(gauge)]; }
  [[nodiscard]] std::int64_t unix_origin_ns() const { return properties.origin_unix_ns.value_or(0); }
  [[nodiscard]] bool has_given_numbers() const { return !renumbered.empty() && !numbers_are_counted; }
  /// Counted from 1, unless the job numbered its steps.
  [[nodiscard]] std::uint64_t number(std::size_t step) const;

  /// Calls `visit` with each of its vectors that grow with the run.
  void for_each_long_vector(auto visit) {
    std::apply([&](auto&... vectors) { (visit(vectors), ...); },
               std::tie(steps, renumbered, input_waits, habits.input_sizes, rollouts.tokens, samples, other_on_device_s,
                        communication_on_device_s, spans));
    for (auto& readings : gauges) visit(readings);
    for (auto& [name, seconds] : scope_s) visit(seconds);
  }
};

/// `status` stands in for an ending, if the log has none.
Timeline build_timeline(const log::Contents& contents, log::Status status, const SpanOptions& span_options = {});

}  // namespace stepwatch::analysis
