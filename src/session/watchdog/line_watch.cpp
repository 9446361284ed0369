#include "session/watchdog/line_watch.hpp"

#include <algorithm>
#include <map>

#include "probes/python/source_files.hpp"
#include "probes/python/stacks.hpp"
#include "record/record.hpp"
#include "session/activity_rules.hpp"
#include "session/training_thread.hpp"
#include "session/watchdog/cadence.hpp"

namespace stepwatch::session {
namespace {

using namespace std::chrono_literals;

/// A job may go on to another loop.
constexpr Cadence loop_cadence{.shortest = 1s, .longest = 60s, .age_divisor = 4};
constexpr auto patience_for_loop = 300ms;

/// Past this many, the log grows with the steps and not with their length.
constexpr std::size_t free_samples = 3000;
constexpr double samples_a_step = 0.5;

using NotedLines = std::map<std::string, log::Frame>;
/// Whoever takes it out owns it. There is no lock, since the job forks.
constinit std::atomic<NotedLines*> unlogged_lines{nullptr};

}  // namespace

void note_line(std::string key, log::Frame frame) {
  std::unique_ptr<NotedLines> lines{unlogged_lines.exchange(nullptr)};
  if (!lines) lines = std::make_unique<NotedLines>();
  (*lines)[std::move(key)] = std::move(frame);
  delete unlogged_lines.exchange(lines.release());
}

LineWatch::LineWatch(StartupProfile startup)
    : sites_(record::set_property,
             [files = probes::SourceFiles{}](const std::string& file, std::int64_t line) mutable {
               return files.line(file, line);
             }),
      startup_(std::move(startup)),
      steps_before_(training_thread.steps.load()) {}

void LineWatch::look_before_training() {
  if (startup_) startup_->sample();
}

double LineWatch::chance_within_phases(std::chrono::steady_clock::duration age,
                                       std::chrono::milliseconds interval) const {
  if (samples_within_phases_ < free_samples) return 1;
  const auto steps = static_cast<double>(training_thread.steps.load() - steps_before_ + 1);
  return std::min(samples_a_step * steps * (std::chrono::duration<double>{interval} / age), 1.0);
}

void LineWatch::write_noted_lines() {
  const std::unique_ptr<NotedLines> lines{unlogged_lines.exchange(nullptr)};
  if (!lines) return;
  for (const auto& [key, frame] : *lines) {
    log::BlamedStack stack = log::blame({&frame, 1});
    if (key == log::key::anomaly_switch) stack.site.callee = log::anomaly_detection;
    record::set_property(key, std::to_string(sites_.number_of(std::move(stack))));
  }
}

void LineWatch::look(std::chrono::steady_clock::duration age, std::chrono::milliseconds interval) {
  if (startup_) startup_->write(sites_);
  startup_.reset();
  write_noted_lines();
  const double chance = chance_within_phases(age, interval);
  const bool is_drawn = std::bernoulli_distribution{chance}(random_);
  const auto drawn_weight = std::chrono::round<std::chrono::milliseconds>(interval / chance);
  samples_within_phases_ += is_drawn ? 1 : 0;

  const unsigned open = training_thread.activities.load();
  const bool is_between = is_between_phases(open);
  const bool is_fetching = (open & bits(Activity::fetch)) != 0;
  // Workers are sampled at all times: a wait sees only the end of a batch.
  if (is_drawn && !is_fetching) sampler_.sample_worker(drawn_weight);
  // Until a phase has shown the way into the loop, a trainer's work would be blamed on its caller.
  if (is_between ? !next_loop_look_ && age <= patience_for_loop : !is_drawn) return;

  const pthread_t thread = training_thread.thread.load();
  const bool is_asleep = sleep_.is_asleep(training_thread.id.load());
  const bool waits_for_gil = is_asleep && probes::waits_for_gil(training_thread.id.load());
  std::vector<log::Frame> frames = probes::frames_of(thread);
  if (frames.empty() || training_thread.activities.load() != open) return;
  sampler_.sample({.frames = frames,
                   .thread = thread,
                   .is_asleep = is_asleep,
                   .waits_for_gil = waits_for_gil,
                   .is_fetching = is_fetching,
                   .is_between_phases = is_between,
                   .weight = is_between ? interval : drawn_weight});
  if (is_between || age < next_loop_look_) return;
  sampler_.note_loop(std::move(frames));
  next_loop_look_ = age + loop_cadence.at(age);
}

void LineWatch::write_traces(bool is_the_end) {
  if (is_the_end) write_noted_lines();
  for (; !traces_.empty(); traces_.pop_front()) {
    Trace& trace = *traces_.front();
    if (trace.reached->is_waiting() && !is_the_end) return;
    trace.is_whole = trace.is_whole && trace.reached->is_whole();
    write_trace(trace, sites_);
  }
}

}  // namespace stepwatch::session
