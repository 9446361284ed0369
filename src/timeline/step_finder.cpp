#include "timeline/step_finder.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::analysis {
namespace {

using log::Kind;

/// A checkpoint or evaluation this soon after the last update belongs to the loop. That leaves room for
/// logging and for collecting a state dict, but not for plotting or loading another model.
constexpr std::int64_t trailing_task_gap_ns = 250'000'000;

/// Keras runs at most some hundreds at once. A damaged log can't exceed it.
constexpr std::uint64_t max_steps_at_once = 4096;

bool returned(const log::Event& event) { return event.value == static_cast<int>(log::Outcome::returned); }

void keep_first(std::optional<std::int64_t>& first, std::int64_t time_ns) {
  first = std::min(first.value_or(time_ns), time_ns);
}

}  // namespace

void StepFinder::take(const log::Event& event) {
  const auto count_batch = [&](Count Counts::* field, SampleSource source = SampleSource::none) {
    if (!loading_) return;
    loading_->counts.*field = Count{event.value};
    loading_->sample_source = std::max(loading_->sample_source, source);
  };
  switch (event.kind) {
    case Kind::iter_begin: begin_work(Work::Type::iter, event.value, event.time_ns); break;
    case Kind::fetch_begin: begin_work(Work::Type::batch, event.value, event.time_ns); break;
    case Kind::forward_begin: begin_work(Work::Type::forward, event.value, event.time_ns); break;
    case Kind::iter_end:
    case Kind::fetch_end:
    case Kind::forward_end: end_work(event); break;
    case Kind::batch_samples: count_batch(&Counts::samples, SampleSource::batch); break;
    case Kind::batch_nominal_samples: count_batch(&Counts::samples, SampleSource::loader); break;
    case Kind::batch_tokens: count_batch(&Counts::tokens); break;
    case Kind::batch_unpadded_tokens: count_batch(&Counts::unpadded_tokens); break;
    case Kind::model_input:
      if (forward_) forward_->input = log::ModelInput::of_value(event.value);
      break;
    case Kind::generated:
      if (!generation_) break;
      if (open_generations_ == 1) generation_->span = Work::Span::hooked_generation;
      generation_->sampled.add(log::Generated::of_value(event.value));
      break;
    case Kind::micro_batch: begin_micro_batch(log::MicroBatch::of_value(event.value)); break;
    case Kind::steps_at_once: steps_at_once_ = std::min(event.value, max_steps_at_once); break;
    case Kind::presumed_step: settle(true); break;
    case Kind::backward_begin:
      settle(true);
      begins_micro_batch_ = !stage_;
      ++backward_passes_;
      found_.has_framework_work = found_.has_unfinished_step = true;
      if (is_before_sure_steps()) keep_first(first_training_ns_, event.time_ns);
      break;
    case Kind::update_begin:
      if (is_before_sure_steps()) keep_first(first_phase_ns_, event.time_ns);
      break;
    case Kind::update_end:
      if (returned(event)) settle(true);
      break;
    case Kind::step_samples: given_counts_.samples = Count{event.value}; break;
    case Kind::step_tokens: given_counts_.tokens = Count{event.value}; break;
    case Kind::step:  // Without a backward pass, the step's last forward is the work that the user wants timed.
      settle(backward_passes_ == 0 && (found_.is_explicit || found_.steps.empty()));
      break;
    case Kind::phase_begin:
    case Kind::phase_end: add_phase_edge(event); break;
    case Kind::scope_begin:
    case Kind::timer_begin: begin_scope(event.time_ns); break;
    case Kind::gap:
      open_periodic_ = open_evaluations_ = open_generations_ = open_collectives_ = 0;
      generation_.reset();
      open_phases_.clear();
      break;
    case Kind::cell_begin: add_break(event.time_ns); break;
    case Kind::phase_raised: found_.has_unfinished_step = true; break;
    default: break;
  }
  if (const auto end = detector_.add(event.kind, event.value)) {
    end_step(*end, event);
    if (!open_phases_.empty() && !end->extends_last) close_phases_left_open(event.time_ns);
  }
}

/// All since the thread's latest work: the rest of that cell, the user's thinking, and cells that did no training.
void StepFinder::add_break(std::int64_t end_ns) {
  if (found_.breaks.empty() || found_.breaks.back().end_ns < latest_ns_)
    found_.breaks.push_back({.begin_ns = latest_ns_});
  found_.breaks.back().end_ns = end_ns;
}

void StepFinder::follow_open_phases(const log::Event& edge) {
  const auto has_its_phase = [&edge](const OpenPhase& open) { return open.begin.value == edge.value; };
  if (edge.kind == Kind::phase_begin) {
    if (open_phases_.size() < max_open_spans) open_phases_.push_back({.begin = edge});
  } else if (const auto open = std::ranges::find_if(open_phases_.rbegin(), open_phases_.rend(), has_its_phase);
             open != open_phases_.rend()) {
    open_phases_.erase(std::prev(open.base()));
  }
}

/// A phase may reach over the end of a step, as a scope around the update does. One that holds a whole step is a timer
/// that was left running, or a scope around the loop.
void StepFinder::close_phases_left_open(std::int64_t time_ns) {
  const std::size_t earlier = found_.left_open.size();
  for (OpenPhase& open : open_phases_) {
    if (++open.step_ends > 1) found_.left_open.push_back(open.begin);
  }
  const auto added = std::span{found_.left_open}.subspan(earlier);
  if (added.empty()) return;
  const std::vector<OpenPhase> rest(open_phases_.begin() + std::ssize(added), open_phases_.end());
  for (const log::Event& begin : added)
    add_phase_edge({.time_ns = time_ns, .kind = Kind::phase_end, .value = begin.value});
  open_phases_ = rest;
  periodic_spans_.clear();
}

/// Before the first, a pipeline tries its stages out for their shapes.
void StepFinder::begin_micro_batch(log::MicroBatch micro_batch) {
  if (!std::exchange(stage_, micro_batch.stage)) {
    inputs_ = {};
    for (Work& work : window_) work.input = {};
  }
  begins_micro_batch_ = micro_batch.pass == log::MicroBatch::Pass::forward;
}

void StepFinder::add_generation_edge(const log::Event& edge) {
  if (edge.kind == Kind::phase_begin) {
    if (open_generations_++ > 0 || open_evaluations_ > 0) return;
    generation_.emplace().span = Work::Span::declared_generation;
    generation_->time.begin_ns = edge.time_ns;
  } else {
    open_generations_ = std::max(open_generations_ - 1, 0);
    if (open_generations_ > 0 || !generation_) return;
    generation_->time.end_ns = edge.time_ns;
    window_.push_back(*generation_);
    generation_.reset();
  }
}

void StepFinder::begin_scope(std::int64_t time_ns) {
  found_.has_unfinished_step = found_.has_unfinished_step || found_.is_explicit;
  if (is_before_sure_steps()) keep_first(first_scope_ns_, time_ns);
}

void StepFinder::begin_work(Work::Type type, std::uint64_t source, std::int64_t time_ns) {
  found_.has_framework_work = true;
  if (open_evaluations_ > 0) return;  // The user has said what this is.
  // In place, here and below: a wide copy of what was just written in narrow parts stalls the processor.
  Work& work = (type == Work::Type::forward ? forward_ : loading_).emplace();
  work.type = type;
  work.source = source;
  work.time = {.begin_ns = time_ns, .end_ns = time_ns};
  if (type != Work::Type::forward) return;
  constexpr std::uint64_t mode_bits = log::forward_has_grad | log::forward_in_training_mode;
  work.source = source >> log::forward_module_shift;
  work.has_grad = (source & log::forward_has_grad) != 0;
  work.is_learning = (source & mode_bits) == mode_bits;
  work.is_eval_mode = (source & mode_bits) == 0;
  work.begins_micro_batch = std::exchange(begins_micro_batch_, false);
}

void StepFinder::end_work(const log::Event& event) {
  std::optional<Work>& open = event.kind == Kind::forward_end ? forward_ : loading_;
  if (!open) return;
  if (generation_ && event.kind == Kind::forward_end) {  // Within the user's scope, each makes a token for each row.
    if (open->input.width > 0) generation_->sampled.new_tokens += open->input.rows;
    open.reset();
    return;
  }
  // A later stage gets the first one's results, and a call outside a micro-batch only tries the stage out.
  if (stage_ && (*stage_ > 0 || !open->begins_micro_batch)) open->input = {};
  window_.push_back(*open);
  Work& work = window_.back();
  open.reset();
  work.time.end_ns = event.time_ns;
  if (work.type == Work::Type::batch && !returned(event)) work.type = Work::Type::exhausted;
  if (event.value == static_cast<int>(log::Outcome::raised)) found_.has_unfinished_step = true;
}

void StepFinder::add_phase_edge(const log::Event& event) {
  const log::Phase phase = log::phase_numbered(event.value).value_or(log::Phase::other);
  const int change = event.kind == Kind::phase_begin ? 1 : -1;
  if (!has_role(phase, log::PhaseRole::one_off)) follow_open_phases(event);  // A warm-up may be called compiling.
  if (phase == log::Phase::evaluation) open_evaluations_ = std::max(open_evaluations_ + change, 0);
  if (phase == log::Phase::generation) add_generation_edge(event);
  if (phase == log::Phase::backward) begins_micro_batch_ = !stage_;
  if (is_periodic(phase)) {
    if (change > 0 && open_periodic_ == 0)
      periodic_spans_.push_back({.begin_ns = event.time_ns, .end_ns = event.time_ns});
    if (open_periodic_ > 0 && !periodic_spans_.empty()) periodic_spans_.back().end_ns = event.time_ns;
    open_periodic_ = std::max(open_periodic_ + change, 0);
  } else if (has_role(phase, log::PhaseRole::wait)) {
    // Ranks also meet before training and after it, so this says no more of steps than a scope does.
    open_collectives_ = std::max(open_collectives_ + change, 0);
    if (change > 0 && open_periodic_ == 0) begin_scope(event.time_ns);
  } else if (change > 0 && open_periodic_ == 0 && !is_downtime(phase)) {
    found_.has_unfinished_step = true;
    // Gradients are also taken for an attack or a saliency map, so they say no more than a scope does.
    // Nor does sampling, until it is known to be training's.
    const bool says_little = phase == log::Phase::backward || phase == log::Phase::generation;
    if (is_before_sure_steps()) keep_first(says_little ? first_scope_ns_ : first_phase_ns_, event.time_ns);
  }
}

void StepFinder::settle(bool ends_in_training) {
  // A compiled training step is one call that holds its own backward and update.
  if (forward_) window_.push_back(*forward_);
  forward_.reset();
  if (window_.empty()) return;
  classifier_.classify(window_, ends_in_training);
  // Before training, a look at the data or a pass for its statistics is part of starting up.
  const auto evaluates_model = [](const Work& work) { return work.is_evaluation && work.type == Work::Type::forward; };
  if (is_before_sure_steps() && std::ranges::none_of(window_, evaluates_model)) {
    window_.erase_if([](const Work& work) { return work.is_evaluation; });
  }
  const Work* previous = nullptr;
  for (const Work& work : window_) {
    if (!work.is_evaluation) {
      if (work.type == Work::Type::forward && previous != nullptr && previous->type != work.type) ++batches_used_;
      add_training(work);
      if (work.is_generation) add_rollout(work, previous);
    } else if (previous != nullptr && previous->is_evaluation) {
      found_.evaluations.back().end_ns = work.time.end_ns;  // With the metrics that were computed in between.
    } else {
      found_.evaluations.push_back(work.time);
    }
    previous = &work;
  }
  window_.clear();
}

void StepFinder::add_training(const Work& work) {
  if (is_before_sure_steps())
    keep_first(work.type == Work::Type::forward ? first_training_ns_ : first_loading_ns_, work.time.begin_ns);
  work.type == Work::Type::forward ? inputs_.add(work) : ledger_.add(work);
  if (work.type == Work::Type::batch) {
    detector_.note_batch();
    has_batches_ = true;
    has_batch_tokens_ = has_batch_tokens_ || work.counts.tokens.is_known();
    batch_source_ = std::max(batch_source_, work.sample_source);
  }
  found_.has_unfinished_step = found_.has_unfinished_step || work.type != Work::Type::exhausted;
}

void StepFinder::add_rollout(const Work& work, const Work* previous) {
  has_rollouts_ = true;
  if (const std::uint64_t tokens = work.sampled.new_tokens; tokens > 0) {
    found_.rollouts.tokens.push_back({.time_ns = work.time.end_ns, .value = static_cast<double>(tokens)});
  }
  if (work.span != Work::Span::call || work.sampled.rows > 0 || previous == nullptr) {
    found_.generations.push_back(work.time);
    return;
  }
  found_.generations.back().end_ns = work.time.end_ns;  // With the choice of the token in between.
  if (work.input.width > 0) found_.rollouts.lack_cache = work.input.width > 1 && !work.input.is_repeated;
}

/// A loader's prompts say little of what is trained on, whether they are text or lead to rollouts.
Counts StepFinder::take_counts() {
  const auto used = ledger_.end_step(std::max({backward_passes_, batches_used_, std::size_t{1}}));
  const auto [of_inputs, is_text] = inputs_.end_step();
  has_prompts_ = has_prompts_ || (is_text && (has_rollouts_ || batch_source_ == SampleSource::loader));
  const bool goes_by_inputs = !has_batches_ || (has_prompts_ && (has_rollouts_ || of_inputs.samples.is_known()));
  const bool takes_tokens = of_inputs.tokens.is_known() && (goes_by_inputs || (is_text && !has_batch_tokens_));
  found_.tokens_are_of_inputs = found_.tokens_are_of_inputs || takes_tokens;
  if (goes_by_inputs) {
    if (of_inputs.samples.is_known()) found_.sample_source = std::max(found_.sample_source, SampleSource::input);
    return of_inputs;
  }
  found_.sample_source = std::max(found_.sample_source, batch_source_);
  if (!found_.steps.empty() && found_.sample_source != SampleSource::step) {
    found_.steps.back().counts += used.in_previous_step;
  }
  Counts counts = used.now;
  if (takes_tokens) counts.tokens = of_inputs.tokens;
  return counts;
}

void StepFinder::push_step(std::int64_t end_ns, const Counts& counts) {
  Step& step = found_.steps.emplace_back();
  step.end_ns = end_ns;
  step.counts = counts;
  found_.has_unfinished_step = false;
  backward_passes_ = batches_used_ = 0;
  periodic_spans_.clear();
}

/// Returns their counts.
Counts StepFinder::take_detected_steps() {
  Counts counts;
  for (const Step& detected : std::exchange(found_.steps, {})) counts += detected.counts;
  first_step_is_taken_ = false;
  for (OpenPhase& open : open_phases_) open.step_ends = 0;
  found_.left_open.clear();
  return counts;
}

void StepFinder::split_last_step(std::uint64_t parts) {
  found_.max_steps_at_once = std::max(found_.max_steps_at_once, parts);
  const Step whole = found_.steps.back();
  found_.steps.pop_back();
  const std::int64_t begin_ns = found_.steps.empty() ? first_step_begin_ns() : found_.steps.back().end_ns;
  const std::int64_t part_ns = std::max<std::int64_t>(whole.end_ns - begin_ns, 0) / static_cast<std::int64_t>(parts);
  for (auto later = static_cast<std::int64_t>(parts); later-- > 0;) {
    found_.steps.push_back(
        {.end_ns = whole.end_ns - (later * part_ns), .counts = whole.counts.times(1 / static_cast<double>(parts))});
  }
}

[[gnu::noinline]] void StepFinder::end_step(const log::StepEnd& end, const log::Event& event) {
  Counts counts;
  const bool were_without_batches = found_.is_presumed && found_.sample_source == SampleSource::input && !has_prompts_;
  if (end.replaces_detected && were_without_batches) {
    found_.sample_source = SampleSource::none;
    found_.tokens_are_of_inputs = false;
  }
  if (end.extends_last) {
    counts = found_.steps.back().counts;
    found_.steps.pop_back();
    inputs_.end_step();
  } else {
    counts = take_counts();
  }
  if (end.replaces_detected) {
    const Counts earlier = take_detected_steps();
    if (!were_without_batches || !has_batches_) counts += earlier;  // Or they only tried the model out.
  }
  if (found_.steps.empty() && !found_.is_presumed) presumed_begin_ns_ = first_step_begin_ns();
  found_.is_presumed = event.kind == Kind::presumed_step;
  if (event.kind == Kind::step) {
    end_explicit_step(end, event.time_ns, counts);
  } else {
    push_step(event.time_ns, counts);
    if (end.given_number) found_.numbers.push_back({.end_ns = event.time_ns, .number = *end.given_number});
  }
  if (const std::uint64_t steps = std::exchange(steps_at_once_, 1); steps > 1 && !found_.is_explicit) {
    split_last_step(steps);
  }
}

void StepFinder::end_explicit_step(const log::StepEnd& end, std::int64_t time_ns, const Counts& counts) {
  found_.is_explicit = true;
  const Counts given = std::exchange(given_counts_, {});
  if (given.samples.is_known()) found_.sample_source = SampleSource::step;
  if (given.tokens.is_known()) found_.tokens_are_of_inputs = false;
  push_step(time_ns, {.samples = given.samples.otherwise(counts.samples),
                      .tokens = given.tokens.otherwise(counts.tokens),
                      .unpadded_tokens = given.tokens.is_known() ? Count{} : counts.unpadded_tokens});

  if (end.given_number && end.given_number != next_number_) {
    found_.numbers.push_back({.end_ns = time_ns, .number = *end.given_number});
    next_number_ = end.given_number;
  }
  if (next_number_) ++*next_number_;
}

void StepFinder::join_trailing_tasks() {
  std::int64_t& end_ns = found_.steps.back().end_ns;
  auto* const later = std::ranges::lower_bound(found_.evaluations, end_ns, {}, &Interval::begin_ns);
  periodic_spans_.append({later, found_.evaluations.end()});
  std::ranges::sort(periodic_spans_, {}, &Interval::begin_ns);
  for (const Interval& task : periodic_spans_) {
    if (task.begin_ns - end_ns > trailing_task_gap_ns) break;
    end_ns = std::max(end_ns, task.end_ns);
  }
}

FoundSteps StepFinder::finish(log::Status status) && {
  const bool is_cut_short = status != log::Status::finished;
  if (loading_) window_.push_back(*loading_);
  settle(false);
  if (found_.steps.empty()) found_.sample_source = batch_source_;
  if (is_cut_short && open_periodic_ + open_collectives_ > 0) found_.has_unfinished_step = true;
  // A loop that ends well may fetch once more before it breaks, or open a scope around its last checkpoint.
  const bool training_went_on = is_cut_short ? found_.has_unfinished_step : backward_passes_ > 0;
  // In a live run they belong to the next step, for all that anyone knows.
  if (!found_.steps.empty() && !training_went_on && status != log::Status::running) join_trailing_tasks();
  found_.begin_ns = first_step_begin_ns();
  return std::move(found_);
}

std::int64_t StepFinder::first_step_begin_ns() const {
  if (found_.is_presumed) return presumed_begin_ns_;
  std::optional<std::int64_t> first_ns = first_loading_ns_ ? first_loading_ns_ : first_training_ns_;
  if (first_phase_ns_) keep_first(first_ns, *first_phase_ns_);
  return first_ns.value_or(first_scope_ns_.value_or(0));
}

FoundSteps StepFinder::take_steps() {
  FoundSteps taken;
  if (found_.steps.size() <= (first_step_is_taken_ ? 1U : 0U)) return taken;
  const std::int64_t end_ns = found_.steps.back().end_ns;
  taken.steps = std::exchange(found_.steps, {Step{.end_ns = end_ns, .counts = {}}});
  if (std::exchange(first_step_is_taken_, true)) {
    taken.steps[1].counts += taken.steps[0].counts;  // Batches that turned out to be its own only afterwards.
    taken.steps.erase(taken.steps.begin(), taken.steps.begin() + 1);
  } else {
    taken.begin_ns = first_step_begin_ns();
  }
  taken.evaluations = found_.evaluations;
  taken.generations = found_.generations;
  taken.has_framework_work = found_.has_framework_work;
  found_.evaluations.erase_if([end_ns](const Interval& evaluation) { return evaluation.end_ns <= end_ns; });
  found_.generations.erase_if([end_ns](const Interval& rollout) { return rollout.end_ns <= end_ns; });
  found_.rollouts.tokens.clear();
  found_.numbers.clear();
  taken.breaks = found_.breaks;
  std::erase_if(found_.breaks, [end_ns](const Interval& idle) { return idle.end_ns <= end_ns; });
  taken.left_open = std::exchange(found_.left_open, {});
  return taken;
}

}  // namespace stepwatch::analysis
