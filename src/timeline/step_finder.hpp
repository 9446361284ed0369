// Derives one thread's steps from its raw events: when each begins, and which batches and evaluation it has.
// log/step_detector.hpp says where they end.  docs/reference/report.md defines a step.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "log/kind_set.hpp"
#include "log/step_detector.hpp"
#include "timeline/batch_ledger.hpp"
#include "timeline/evaluation.hpp"
#include "timeline/input_counter.hpp"
#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

/// That the job gave the step which ends then.
struct GivenNumber {
  std::int64_t end_ns = 0;
  std::uint64_t number = 0;
};

struct FoundSteps {
  std::int64_t begin_ns = 0;
  SpillVector<Step> steps;  ///< Without their phases.
  SpillVector<GivenNumber> numbers;
  SpillVector<Interval> evaluations;
  SpillVector<Interval> generations;
  Rollouts rollouts;
  Times breaks;
  std::vector<log::Event> left_open;  ///< In order. The steps are right only once they are found without these.
  SampleSource sample_source = SampleSource::none;
  std::uint64_t max_steps_at_once = 1;
  bool tokens_are_of_inputs = false;
  bool is_explicit = false;
  bool is_presumed = false;
  bool has_framework_work = false;
  bool has_unfinished_step = false;
};

class StepFinder {
 public:
  void add(const log::Event& event) {
    if (!frequent_asides.contains(event.kind)) take(event);
    latest_ns_ = event.time_ns;
  }
  [[nodiscard]] std::size_t steps_so_far() const { return found_.steps.size(); }
  FoundSteps finish(log::Status status) &&;

  /// For following a live thread in constant memory, instead of `finish`: the steps that have ended since the last
  /// call, and their evaluations. Only the first steps come with a `begin_ns`.
  FoundSteps take_steps();

 private:
  /// They say nothing of steps.
  static constexpr log::KindSet frequent_asides{
      log::Kind::device_mark,     log::Kind::device_reached, log::Kind::gauge,        log::Kind::stack_sample,
      log::Kind::wait_running_us, log::Kind::wait_queued_us, log::Kind::backward_end, log::Kind::scope_end};

  void take(const log::Event& event);
  void begin_work(Work::Type type, std::uint64_t source, std::int64_t time_ns);
  void end_work(const log::Event& event);
  void add_generation_edge(const log::Event& edge);
  void begin_micro_batch(log::MicroBatch micro_batch);
  void begin_scope(std::int64_t time_ns);
  void add_phase_edge(const log::Event& event);
  void follow_open_phases(const log::Event& edge);
  void close_phases_left_open(std::int64_t time_ns);
  void add_break(std::int64_t end_ns);
  void settle(bool ends_in_training);
  void add_training(const Work& work);
  void add_rollout(const Work& work, const Work* previous);
  void end_step(const log::StepEnd& end, const log::Event& event);
  void end_explicit_step(const log::StepEnd& end, std::int64_t time_ns, const Counts& counts);
  Counts take_counts();
  Counts take_detected_steps();
  void push_step(std::int64_t end_ns, const Counts& counts);
  void split_last_step(std::uint64_t parts);
  void join_trailing_tasks();
  /// Presumed steps may yet prove to be part of starting up.
  [[nodiscard]] bool is_before_sure_steps() const { return found_.steps.empty() || found_.is_presumed; }
  [[nodiscard]] std::int64_t first_step_begin_ns() const;

  FoundSteps found_;
  log::StepDetector detector_;
  EvaluationClassifier classifier_;
  BatchLedger ledger_;
  InputCounter inputs_;

  SpillVector<Work> window_;  ///< Work that is not yet known to be training or evaluation.
  std::optional<Work> loading_;
  std::optional<Work> forward_;
  std::optional<Work> generation_;
  bool begins_micro_batch_ = false;     ///< The next forward does.
  std::optional<std::uint16_t> stage_;  ///< Of a pipeline's latest pass.

  // What training has had so far.
  SampleSource batch_source_ = SampleSource::none;
  bool has_batches_ = false;
  bool has_batch_tokens_ = false;
  bool has_rollouts_ = false;
  bool has_prompts_ = false;

  // Since the last step.
  std::size_t backward_passes_ = 0;
  std::size_t batches_used_ = 0;  ///< Fetches that a forward followed.

  Counts given_counts_;
  std::uint64_t steps_at_once_ = 1;

  SpillVector<Interval> periodic_spans_;  ///< Checkpoints and evaluation.

  std::optional<std::uint64_t> next_number_;
  bool first_step_is_taken_ = false;  ///< It stays, because later events refer to the step before them.

  struct OpenPhase {
    log::Event begin;
    int step_ends = 0;
  };
  std::vector<OpenPhase> open_phases_;
  std::int64_t latest_ns_ = 0;

  int open_periodic_ = 0;
  int open_evaluations_ = 0;
  int open_generations_ = 0;
  int open_collectives_ = 0;
  std::optional<std::int64_t> first_loading_ns_;  ///< A forward before it only probes shapes or warms up.
  std::optional<std::int64_t> first_training_ns_;
  std::optional<std::int64_t> first_phase_ns_;
  std::optional<std::int64_t> first_scope_ns_;
  std::int64_t presumed_begin_ns_ = 0;
};

}  // namespace stepwatch::analysis
