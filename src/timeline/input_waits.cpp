#include "timeline/input_waits.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::analysis {
namespace {

/// A wait of more than this many times the mean since the last probe is a stall, before which the worker may have
/// idled.
constexpr double steady_wait_ratio = 2;

/// A long wait takes this many times as long as the quick ones, and longer than waking a thread can.
constexpr double long_wait_ratio = 8;
constexpr double min_long_wait_s = 2e-3;

}  // namespace

using log::Kind;

void InputWaitCollector::take(const log::Event& event, std::int64_t host_ns, bool is_evaluating) {
  on_host_.end_ns = host_ns;
  const auto begin_wait = [&] {
    on_host_.begin_ns = host_ns;
    begin_ns_ = event.time_ns;
    first_sample_ = timeline_->samples.size();
    is_for_worker_ = event.kind == Kind::fetch_begin && loader_->settings && loader_->settings->workers > 0;
    running_us_.reset();
    worker_.reset();
  };
  const auto is_training = [&] { return !is_evaluating && is_within_steps(event.time_ns); };
  switch (event.kind) {
    case Kind::iter_begin:
    case Kind::fetch_begin:
      loader_ = &loaders_[event.value];
      if (event.kind == Kind::iter_begin) end_pass(*loader_);
      begin_wait();
      break;
    case Kind::loader_workers: loader_->settings = {.workers = event.value, .batch_size = {}}; break;
    case Kind::loader_started_workers: loader_->started_workers = event.value != 0; break;
    case Kind::loader_batch_size:
      if (loader_->settings) loader_->settings->batch_size = event.value;
      break;
    case Kind::wait_running_us: running_us_ = event.value; break;
    case Kind::wait_queued_us: queued_us_ = event.value; break;
    case Kind::receiver_running_us: receiver_running_us_ = event.value; break;
    case Kind::receiver_queued_us: receiver_queued_us_ = event.value; break;
    case Kind::wait_worker: worker_ = event.value; break;
    case Kind::worker_busy_us: worker_busy_us_ = event.value; break;
    case Kind::iter_end:
      if (!is_training() || !loader_->started_workers) break;
      entry_at(event.time_ns).worker_startup_s += static_cast<float>(to_seconds(event.time_ns - begin_ns_));
      break;
    case Kind::fetch_end:
      if (is_training()) end_fetch(event);
      running_us_.reset();
      break;
    case Kind::phase_begin: begin_wait(); break;
    case Kind::phase_end:
      if (is_training()) add_wait(event.time_ns);
      break;
    default: break;
  }
}

bool InputWaitCollector::is_within_steps(std::int64_t time_ns) const {
  return !timeline_->steps.empty() && time_ns > timeline_->first_step_begin_ns &&
         time_ns <= timeline_->steps.back().end_ns;
}

void InputWaitCollector::end_fetch(const log::Event& event) {
  Loader& loader = *loader_;
  const double waited_s = to_seconds(event.time_ns - begin_ns_);
  loader.waited_s += to_seconds(on_host_.end_ns - on_host_.begin_ns);
  const bool is_exhausted = event.value != static_cast<int>(log::Outcome::returned);
  if (!is_exhausted) ++timeline_->training_batches;
  if (loader.started_workers && (is_exhausted || !loader.first_wait)) {
    entry_at(event.time_ns).worker_startup_s += static_cast<float>(waited_s);
    if (loader.first_wait) return;
    loader.first_wait = timeline_->input_waits.size() - 1;
    loader.first_wait_s = waited_s;
    return;
  }
  loader.longest_later_wait_s = std::max(loader.longest_later_wait_s, waited_s);
  add_wait(event.time_ns);
}

/// Part of the wait for a first batch is the making of that batch, which later waits give the measure of.
void InputWaitCollector::end_pass(Loader& loader) {
  if (const auto entry = std::exchange(loader.first_wait, std::nullopt)) {
    timeline_->input_waits[*entry].worker_startup_s -=
        static_cast<float>(std::min(loader.first_wait_s, loader.longest_later_wait_s));
  }
  loader.longest_later_wait_s = 0;
  loader.latest_probes.clear();
}

void InputWaitCollector::add_hidden(std::int64_t end_ns) {
  constexpr std::int64_t shortest_ns = 200'000;  // A batch that is ready takes less, and isn't worth an entry.
  const std::int64_t hidden_ns = (on_host_.end_ns - on_host_.begin_ns) - (end_ns - begin_ns_);
  if (hidden_ns >= shortest_ns) entry_at(end_ns).hidden_s += static_cast<float>(to_seconds(hidden_ns));
}

/// The measure follows shorter waits quickly and longer ones slowly, and so stays near the quickest tenth.
bool InputWaitCollector::is_long(double waited_s) {
  constexpr double max_fall = 0.5;
  constexpr double max_rise = 1.07;
  constexpr double min_s = 1e-6;
  const double quick_s = std::max(quick_wait_s_.value_or(waited_s), min_s);
  quick_wait_s_ = std::clamp(waited_s, max_fall * quick_s, max_rise * quick_s);
  return waited_s > std::max(long_wait_ratio * quick_s, min_long_wait_s);
}

void InputWaitCollector::add_wait(std::int64_t end_ns) {
  add_hidden(end_ns);
  const double waited_s = to_seconds(on_host_.length_ns());
  // A collection has a phase of its own, and a wait that is mostly one says nothing of the loader.
  const Interval time{.begin_ns = begin_ns_, .end_ns = end_ns};
  while (!gc_pauses_.empty() && gc_pauses_.front().end_ns <= time.begin_ns) gc_pauses_ = gc_pauses_.subspan(1);
  const bool was_paused = !gc_pauses_.empty() && gc_pauses_.front().begin_ns < time.end_ns;
  if (was_paused && waited_s > min_long_wait_s && 2 * overlap_ns(gc_pauses_, time) > time.length_ns()) return;
  const bool is_long = this->is_long(waited_s);
  std::optional<WatchedWait> watched = take_probe(waited_s);
  if (!watched && waited_s > min_long_wait_s) watched = sampled(waited_s);
  if (is_long) {
    InputWait& wait = entry_at(end_ns);
    const auto seconds = static_cast<float>(to_seconds(end_ns - begin_ns_));
    wait.long_s += seconds;
    wait.long_squares += seconds * seconds;
  }
  if (!watched) return;
  InputWait& wait = entry_at(end_ns);
  (is_long ? wait.of_long : wait.of_usual) += *watched;
}

/// Quick fetches may have used up what probing may cost. The watchdog's samples see a long wait all the same.
std::optional<WatchedWait> InputWaitCollector::sampled(double waited_s) const {
  const log::Origin producer = is_for_worker_ ? log::Origin::worker : log::Origin::training;
  double all = 0;
  double running = 0;
  for (const Sample& sample : std::span{timeline_->samples}.subspan(first_sample_)) {
    if (sample.stack.origin != producer) continue;
    ++all;
    running += sample.stack.is_running() ? 1 : 0;
  }
  if (all == 0) return std::nullopt;
  return WatchedWait{.seconds = static_cast<float>(waited_s), .busy_s = static_cast<float>(waited_s * running / all)};
}

std::optional<WatchedWait> InputWaitCollector::take_probe(double waited_s) {
  const auto running_us = std::exchange(running_us_, std::nullopt);
  if (!running_us) return std::nullopt;
  double busy_s = (static_cast<double>(*running_us) + static_cast<double>(queued_us_)) / 1e6;
  double hand_over_s = 0;
  if (worker_) {
    // A hand-over has two ends, which take turns, often on one core, and cost about the same.
    const double receiving_s = static_cast<double>(receiver_running_us_) / 1e6;
    const double queued_s = static_cast<double>(receiver_queued_us_) / 1e6;
    const double worker_s = std::max(busy_s - receiving_s - queued_s, 0.0);
    const double sending_s = std::min(worker_s, receiving_s);
    hand_over_s = std::min(receiving_s + sending_s + std::max(queued_s - worker_s, 0.0), waited_s);
    const double rest_s = waited_s - hand_over_s;
    const auto share = steady_busy_share(waited_s);
    busy_s = share ? *share * rest_s : std::min(worker_s - sending_s, rest_s);
  }
  return WatchedWait{.seconds = static_cast<float>(waited_s),
                     .hand_over_s = static_cast<float>(hand_over_s),
                     .busy_s = static_cast<float>(busy_s)};
}

/// A short wait sees only the end of a batch's making, where even a worker that sleeps for the rest collates it. But
/// a worker for which every batch is waited for never idles, so all the time since its last probe shows what it does.
std::optional<double> InputWaitCollector::steady_busy_share(double waited_s) {
  const WorkerProbe now{.time_ns = on_host_.end_ns,
                        .busy_s = static_cast<double>(worker_busy_us_) / 1e6,
                        .waited_s = loader_->waited_s,
                        .batches = timeline_->training_batches};
  const WorkerProbe last = std::exchange(loader_->latest_probes[worker_.value_or(0)], now);
  if (last.batches == 0 || last.batches == now.batches || last.time_ns >= now.time_ns) return std::nullopt;
  const double mean_wait_s = (now.waited_s - last.waited_s) / static_cast<double>(now.batches - last.batches);
  if (waited_s > steady_wait_ratio * mean_wait_s) return std::nullopt;
  return std::clamp((now.busy_s - last.busy_s) / to_seconds(now.time_ns - last.time_ns), 0.0, 1.0);
}

InputWait& InputWaitCollector::entry_at(std::int64_t time_ns) {
  const std::size_t step = step_.at(time_ns);
  SpillVector<InputWait>& waits = timeline_->input_waits;
  // An entry's step serves to leave out the warm-up. Few runs warm up for this long, so later steps share entries.
  constexpr std::size_t steps_on_their_own = 256;
  const auto last_step_of = [](const InputWait& wait) {
    return wait.step + (wait.step < steps_on_their_own ? 0 : wait.step / 64);
  };
  if (waits.empty() || step < waits.back().step || last_step_of(waits.back()) < step) waits.push_back({.step = step});
  return waits.back();
}

void InputWaitCollector::finish() {
  double longest_s = 0;
  for (auto& [id, loader] : loaders_) {
    end_pass(loader);
    if (loader.waited_s <= longest_s) continue;
    longest_s = loader.waited_s;
    timeline_->loader = loader.settings;
  }
}

}  // namespace stepwatch::analysis
