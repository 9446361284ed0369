#include "probes/nsight/profiled_steps.hpp"

#include <algorithm>
#include <string>

#include "log/phase_edge.hpp"
#include "probes/gpu/cuda.hpp"
#include "record/failure.hpp"
#include "record/ring.hpp"

namespace stepwatch::probes {
namespace {

/// Loading a checkpoint, meeting the other ranks, compiling and a first evaluation come before the first step.
bool begins_training(log::Kind kind, std::uint64_t value) {
  const auto edge = log::phase_edge({.time_ns = 0, .kind = kind, .value = value});
  if (edge) return edge->is_begin && (is_training(edge->phase) || edge->phase == log::Phase::other);
  return kind == log::Kind::scope_begin || kind == log::Kind::timer_begin || kind == log::Kind::step;
}

}  // namespace

void ProfiledSteps::follow(log::Kind kind, std::uint64_t value) {
  using enum log::Kind;
  has_begun_ = has_begun_ || begins_training(kind, value);
  // What other threads fetch is fetched ahead, and what they update is a step of their own.
  const bool is_updating_thread = updating_thread_ == std::this_thread::get_id();
  if (value == static_cast<int>(log::Outcome::returned) && kind == (is_updating_thread ? fetch_end : update_end)) {
    detector_.note_batch();
  }
  const std::size_t updates = detector_.updates_in_last_step();
  const auto end = detector_.add(kind, value);
  const bool fetches = is_updating_thread && (kind == iter_begin || kind == fetch_begin);
  const bool updates_anew = kind == update_begin && !(is_updating_thread && detector_.update_extends_last_step());
  if (fetches || updates_anew || kind == optimizer_made) may_go_on_ = false;
  if (!end) return;

  const std::uint64_t before = end->replaces_detected ? 0 : latest_.value_or(0);
  latest_ = end->given_number.value_or(end->extends_last ? before : before + 1);
  if (end->extends_last) return;
  if (updates > 0) min_updates_ = min_updates_ == 0 ? updates : std::min(min_updates_, updates);
  max_updates_ = std::max(max_updates_, updates);
  updating_thread_ = std::this_thread::get_id();
  may_go_on_ = kind == update_end;
}

bool ProfiledSteps::is_due() const {
  const std::size_t updates = detector_.updates_in_last_step();
  const bool may_be_latest = may_go_on_ && (max_updates_ == 0 || updates < max_updates_);
  const bool may_be_next = has_begun_ && (!may_go_on_ || updates >= std::max<std::size_t>(min_updates_, 1));
  const std::uint64_t latest = latest_.value_or(0);
  return (may_be_latest && wanted_.contains(latest)) ||
         (may_be_next && wanted_.contains(detector_.given_number().value_or(latest + 1)));
}

void ProfiledSteps::see(std::span<const std::uint64_t> words) {
  for (const std::uint64_t word : words) follow(record::kind_of(word), record::value_of(word));
  if (is_due() == is_running_) return;
  was_due_ = true;
  // Without a context the next event tries again: the job may be about to make one, or have it on another thread.
  is_running_ = is_running_ ? !stop_cuda_profiler() : start_cuda_profiler();
  has_run_ = has_run_ || is_running_;
}

void ProfiledSteps::finish() const {
  if (is_running_) stop_cuda_profiler();
  if (has_run_) return;
  if (was_due_) {
    record::warn_once("nothing was profiled: this process had no CUDA context during the steps of --profile-steps");
  } else if (latest_) {
    record::warn_once("nothing was profiled: the steps of --profile-steps never began; the last step was " +
                      std::to_string(*latest_));
  }
}

}  // namespace stepwatch::probes
