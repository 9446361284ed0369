// Collects what a log says about why the training thread waited for training data.
#pragma once

#include <cstdint>
#include <map>

#include "log/kind_set.hpp"
#include "timeline/step_cursor.hpp"
#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

class InputWaitCollector {
 public:
  /// Fills in the timeline's `input_waits`, `training_batches` and `loader`. Its steps must be known.
  InputWaitCollector(Timeline& timeline, std::span<const Interval> gc_pauses)
      : timeline_(&timeline), gc_pauses_(gc_pauses), step_(timeline) {}

  /// Takes a training thread's events, in order, as they are placed and with the host's own time. The timeline must
  /// have the samples up to each.
  void add(const log::Event& event, std::int64_t host_ns, bool is_evaluating) {
    const bool is_phase = event.kind == log::Kind::phase_begin || event.kind == log::Kind::phase_end;
    if (is_phase ? event.value == index_of(log::Phase::data) : loader_kinds.contains(event.kind))
      take(event, host_ns, is_evaluating);
  }
  void finish();

 private:
  static constexpr log::KindSet loader_kinds =
      log::KindSet::from_to(log::Kind::iter_begin, log::Kind::fetch_end) |
      log::KindSet::from_to(log::Kind::loader_workers, log::Kind::loader_started_workers) |
      log::KindSet::from_to(log::Kind::wait_running_us, log::Kind::wait_queued_us) |
      log::KindSet::from_to(log::Kind::receiver_running_us, log::Kind::worker_busy_us);

  /// The totals at the end of a probed wait for a worker.
  struct WorkerProbe {
    std::int64_t time_ns = 0;
    double busy_s = 0;
    double waited_s = 0;
    std::size_t batches = 0;
  };

  struct Loader {
    std::optional<LoaderSettings> settings;
    bool started_workers = false;
    double waited_s = 0;
    // Of the current pass.
    std::map<std::uint64_t, WorkerProbe> latest_probes;  ///< By worker.
    std::optional<std::size_t> first_wait;               ///< The entry that holds the wait for its first batch.
    double first_wait_s = 0;
    double longest_later_wait_s = 0;
  };

  void take(const log::Event& event, std::int64_t host_ns, bool is_evaluating);
  [[nodiscard]] bool is_within_steps(std::int64_t time_ns) const;
  void end_fetch(const log::Event& event);
  void end_pass(Loader& loader);
  void add_hidden(std::int64_t end_ns);
  void add_wait(std::int64_t end_ns);
  [[nodiscard]] bool is_long(double waited_s);
  std::optional<WatchedWait> take_probe(double waited_s);
  [[nodiscard]] std::optional<WatchedWait> sampled(double waited_s) const;
  std::optional<double> steady_busy_share(double waited_s);
  InputWait& entry_at(std::int64_t time_ns);

  Timeline* timeline_;
  std::span<const Interval> gc_pauses_;
  StepCursor step_;
  std::optional<double> quick_wait_s_;
  std::map<std::uint64_t, Loader> loaders_;
  Loader unnamed_;
  Loader* loader_ = &unnamed_;

  // The wait that is open.
  std::int64_t begin_ns_ = 0;
  Interval on_host_;  ///< So far.
  std::size_t first_sample_ = 0;
  bool is_for_worker_ = false;
  std::optional<std::uint64_t> running_us_;
  std::uint64_t queued_us_ = 0;
  std::uint64_t receiver_running_us_ = 0;
  std::uint64_t receiver_queued_us_ = 0;
  std::optional<std::uint64_t> worker_;
  std::uint64_t worker_busy_us_ = 0;
};

}  // namespace stepwatch::analysis
