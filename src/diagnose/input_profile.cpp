#include "diagnose/input_profile.hpp"

#include <algorithm>
#include <cmath>

#include "base/wording.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// Probes speak for all the waits of their kind if they cover this share of them or, as a sample, this many steps.
constexpr double min_probed_share = 0.1;
constexpr std::size_t min_probed_steps = 10;
/// If they speak for less of all the waiting, the evidence says so.
constexpr double nearly_all_share = 0.9;
/// Workers that sleep on storage are sampled at it for at least this much of the wait, once there are enough samples.
constexpr double min_seen_asleep_ratio = 0.25;
constexpr double min_sampled_wait_ms = 100;
/// Where batches are ready in time, the hand-over is all of the wait but the moments in which its two ends wake up.
constexpr double only_hand_over_share = 0.9;
/// Beyond this many workers a rank, memory and the queues between processes are the limit.
constexpr std::uint64_t max_advised_workers = 32;
/// A DataLoader's default. Long waits that are this many times as far apart as it reads ahead never overlap.
constexpr std::uint64_t prefetched_by_a_worker = 2;
constexpr std::uint64_t rare_stall_ratio = 2;

/// The waits of one kind, long or usual.
struct Waits {
  double seconds = 0;
  double watched_s = 0;
  double hand_over_s = 0;
  double busy_s = 0;
  std::size_t watched_steps = 0;

  void add(const WatchedWait& wait) {
    watched_s += wait.seconds;
    hand_over_s += wait.hand_over_s;
    busy_s += wait.busy_s;
    watched_steps += static_cast<std::size_t>(wait.seconds > 0);
  }
  [[nodiscard]] bool is_explained() const {
    return watched_steps >= min_probed_steps || (watched_s > 0 && watched_s >= min_probed_share * seconds);
  }
};

/// The loader's work for one step, in steps as they are now. Workers that keep a job waiting are idle only in
/// evaluation.
double loader_work(const InputProfile& profile) {
  const std::uint64_t workers = profile.loader ? profile.loader->workers : 0;
  return workers == 0 ? profile.waiting_share + profile.hidden_share
                      : static_cast<double>(workers) * remaining_share(profile.evaluation_share);
}

/// What is left of the waiting once workers keep up. Receiving is computing, so it can't exceed what was seen of that.
double unavoidable_share(const InputProfile& profile) {
  const double all_waiting = profile.waiting_share + profile.hidden_share;
  double share = profile.batches_per_step * threshold::hand_over_s / profile.step_s;
  if (profile.loader && profile.loader->workers > 0) share = std::min(share, profile.busy_share * all_waiting);
  if (profile.hand_over_share > 0) share = profile.hand_over_share * all_waiting;
  return std::max(share - profile.hidden_share, 0.0);
}

InputProfile::Reason main_reason(const InputProfile& profile) {
  using enum InputProfile::Reason;
  if (profile.hand_over_share * profile.explained_share > only_hand_over_share) return handing_over;
  const double share = std::max(profile.busy_share, 1 - profile.busy_share);
  if (share * profile.explained_share < threshold::main_reason_share) return unknown;
  return profile.busy_share > threshold::main_reason_share ? computing : sleeping;
}

void explain_waits(std::span<const Waits> kinds, InputProfile& profile) {
  Waits sum;
  for (const Waits& waits : kinds) {
    sum.seconds += waits.seconds;
    if (!waits.is_explained()) continue;
    sum.watched_s += waits.seconds;
    sum.hand_over_s += waits.seconds * waits.hand_over_s / waits.watched_s;
    sum.busy_s += waits.seconds * waits.busy_s / waits.watched_s;
  }
  if (sum.watched_s <= 0) return;
  profile.explained_share = sum.watched_s / sum.seconds;
  profile.hand_over_share = sum.hand_over_s / sum.watched_s;
  if (sum.watched_s > sum.hand_over_s)
    profile.busy_share = std::min(sum.busy_s / (sum.watched_s - sum.hand_over_s), 1.0);
  profile.reason = main_reason(profile);
}

/// A worker is also asleep once it has made its batch, while its feeder thread waits for a core. But only one that is
/// making a batch is sampled.
bool are_workers_idle(std::span<const StepSelection> selections) {
  double working_ms = 0;
  double asleep_ms = 0;
  double awaited_ms = 0;
  for (const StepSelection& steps : selections) {
    for (const auto& [step, sample, phase] : steps.samples()) {
      if (sample.origin == log::Origin::worker) (sample.is_running() ? working_ms : asleep_ms) += sample.weight_ms;
      if (sample.origin == log::Origin::training && phase == log::Phase::data) awaited_ms += sample.weight_ms;
    }
  }
  return working_ms > asleep_ms && awaited_ms >= min_sampled_wait_ms && asleep_ms < min_seen_asleep_ratio * awaited_ms;
}

std::string_view producer_text(const InputProfile& profile) {
  if (!profile.loader) return "the thread that waits";
  return profile.loader->workers == 0 ? "the training process, which loads them itself,"
                                      : "the worker that it waits for";
}

}  // namespace

bool InputProfile::waits_because(Reason candidate) const {
  return reason == candidate && waiting_share >= threshold::finding_share;
}

double InputProfile::batch_wait_s() const {
  return step_s * (waiting_share + hidden_share) / (batches_per_step > 0 ? batches_per_step : 1);
}

double InputProfile::batch_work_s() const { return step_s * loader_work(*this) / batches_per_step; }

bool InputProfile::has_quick_batches() const {
  return batches_per_step > 0 && threshold::hand_over_s > threshold::main_reason_share * batch_wait_s();
}

std::uint64_t InputProfile::workers_needed() const {
  const auto needed =
      static_cast<std::uint64_t>(std::ceil(loader_work(*this) / remaining_share(waiting_share + evaluation_share)));
  return std::min(needed, max_advised_workers);
}

double InputProfile::speedup_with(std::uint64_t workers) const {
  const double saved_share = std::max(waiting_share - unavoidable_share(*this), 0.0);
  return 1 /
         std::max(remaining_share(saved_share), (loader_work(*this) / static_cast<double>(workers)) + evaluation_share);
}

double InputProfile::batches_a_long_wait() const {
  return long_share > 0 ? batches_per_step * long_wait_s / (step_s * long_share) : 0;
}

bool InputProfile::has_rare_stalls() const {
  const std::uint64_t workers = std::max(workers_needed(), loader ? loader->workers : 0);
  return long_share > threshold::main_reason_share * waiting_share &&
         batches_a_long_wait() > static_cast<double>(rare_stall_ratio * prefetched_by_a_worker * workers);
}

std::string InputProfile::prefetching_text(std::string_view how) const {
  if (keras_input != "PyDataset") return "Prefetch: " + std::string{how};
  return std::string{"Give the PyDataset more workers"} +
         (reason == Reason::computing ? ", with use_multiprocessing=True." : ".");
}

std::string InputProfile::waiting_text() const {
  if (has_rare_stalls()) {
    return "One batch in " + whole_text(static_cast<std::uint64_t>(std::llround(batches_a_long_wait()))) +
           " keeps the job waiting for about " + duration_text(long_wait_s);
  }
  return "Each step of " + duration_text(step_s) + " waits " + duration_text(step_s * waiting_share) + " for batches";
}

std::string InputProfile::waiting_text(std::string_view state, double share) const {
  const std::string doing =
      std::string{producer_text(*this)} + " is " + std::string{state} + " for " + percent_text(share);
  const std::string caveat = explained_share < nearly_all_share
                                 ? " (" + percent_text(1 - explained_share) + " of the waiting was not watched)"
                                 : "";
  if (hand_over_share < threshold::note_share) return waiting_text() + ", and " + doing + " of that time" + caveat;
  return waiting_text() + ". Taking them over is " + percent_text(hand_over_share) + " of that, and " + doing +
         " of the rest" + caveat;
}

InputProfile profile_input(const Job& job, const Summary& summary, std::span<const std::size_t> ranks) {
  InputProfile profile;
  double total_s = 0;
  double steps = 0;
  double data_s = 0;
  double evaluation_s = 0;
  double startup_s = 0;
  double hidden_s = 0;
  Waits usual;
  Waits long_ones;
  double long_squares = 0;
  std::size_t all_steps = 0;
  std::size_t all_batches = 0;
  std::size_t single_batch_passes = 0;
  for (const std::size_t index : ranks) {
    const auto& measured = summary.ranks[index].figures.measured;
    if (!measured) continue;
    total_s += measured->seconds;
    steps += measured->steps;
    data_s += measured->phase(log::Phase::data).seconds;
    evaluation_s += measured->phase(log::Phase::evaluation).seconds;
    for (const auto& [timeline, warmup, origin_ns] : job.ranks[index].processes) {
      for (const InputWait& wait : timeline.input_waits) {
        if (wait.step < warmup || wait.step >= timeline.steps.size()) continue;
        startup_s += wait.worker_startup_s;
        hidden_s += wait.hidden_s;
        usual.add(wait.of_usual);
        long_ones.add(wait.of_long);
        long_ones.seconds += wait.long_s;
        long_squares += wait.long_squares;
      }
      all_steps += timeline.steps.size();
      all_batches += timeline.training_batches;
      single_batch_passes += timeline.habits.single_batch_passes;
      if (profile.loader) continue;
      profile.keras_input = timeline.properties.setting("keras_input");
      if (profile.keras_input.empty()) profile.loader = timeline.loader;
      profile.cores_per_rank = static_cast<std::uint64_t>(timeline.properties.cores_per_rank());
    }
  }
  if (total_s <= 0) return profile;

  const double data_share = data_s / total_s;
  profile.step_s = total_s / steps;
  profile.batches_per_step = static_cast<double>(all_batches) / static_cast<double>(all_steps);
  profile.restarts_for_each_batch = 3 * single_batch_passes > all_batches;  // One of two loaders may be so.
  profile.startup_share =
      profile.restarts_for_each_batch ? data_share : std::clamp(startup_s / total_s, 0.0, data_share);
  profile.waiting_share = data_share - profile.startup_share;
  profile.hidden_share = hidden_s / total_s;
  profile.evaluation_share = evaluation_s / total_s;
  if (long_ones.seconds > 0) profile.long_wait_s = long_squares / long_ones.seconds;
  long_ones.seconds = std::min(long_ones.seconds, profile.waiting_share * total_s);
  usual.seconds = (profile.waiting_share * total_s) - long_ones.seconds;
  profile.long_share = long_ones.seconds / total_s;
  explain_waits(std::array{usual, long_ones}, profile);
  if (profile.reason == InputProfile::Reason::sleeping && are_workers_idle(measured_steps(job, ranks))) {
    profile.reason = InputProfile::Reason::handing_over;
    profile.hand_over_share += (1 - profile.hand_over_share) * (1 - profile.busy_share);
  }
  return profile;
}

}  // namespace stepwatch::analysis
