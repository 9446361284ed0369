#include "session/activity.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <string_view>

#include "base/system_calls.hpp"
#include "log/torch_names.hpp"
#include "probes/host/wait_probe.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"
#include "record/ring_loan.hpp"
#include "session/marks.hpp"
#include "session/training_thread.hpp"

namespace stepwatch::session {
namespace {

using log::Kind;
using enum Activity;

// Young collections can come thousands of times a second. Ones this short stay in the phase that they interrupt.
constexpr std::int64_t shortest_gc_pause_ns = 50'000;

/// What is the training thread's even when one of autograd's threads does it.
constexpr unsigned holding_up_backward = exchanging | bits(compile);

constinit std::atomic<std::int64_t> gc_begin_ns{0};

void set_open_activities(unsigned open) {
  open_activities = open;
  if (is_training_thread()) training_thread.activities.store(open, std::memory_order_relaxed);
}

/// What autograd's threads need to record for the training thread during its backward pass. Python's lock guards it.
struct BackwardOnGpu {
  record::RingLoan ring;
  ComputeStream compute;
};

BackwardOnGpu& backward_on_gpu() {
  static auto& only = *new BackwardOnGpu;  // Threads outlive static objects.
  return only;
}

// These are out of line, so that a step on the CPU runs through few cache lines.

[[gnu::noinline]] void lend_ring() {
  if (is_training_thread())
    backward_on_gpu() = {.ring = record::RingLoan::of_this_thread(), .compute = compute_stream()};
}

[[gnu::noinline]] void end_loan() {
  if (is_training_thread()) backward_on_gpu() = {};
}

[[gnu::noinline]] bool has_borrowed_ring() { return is_autograd_thread() && backward_on_gpu().ring; }

template <typename Emit>
[[gnu::noinline]] void emit_for_training(const Emit& emit) {
  backward_on_gpu().ring.record(emit);
}

/// The phase begins only as the call returns, and ends when the GPU has come that far.
[[gnu::noinline]] void end_launch(bool has_raised) {
  record::Group returning;
  returning.add(Kind::launch_end).add(Kind::phase_begin, log::index_of(log::Phase::communication));
  if (!has_raised && mark_if_gpu_is_used(MarkOn::compute_if_current, &returning)) {
    record::emit(Kind::phase_end, log::index_of(log::Phase::communication));
  } else {
    record::emit(Kind::launch_end);
  }
}

constexpr MarkOn stream_of(Activity activity) {
  if (activity == launch) return MarkOn::compute_if_current;
  return activity == communication ? MarkOn::compute : MarkOn::current_as_compute;
}

[[gnu::hot]] void emit_edge(Activity activity, bool is_begin, std::uint64_t value_or_outcome) {
  const ActivityRule& rule = rule_of(activity);
  const bool has_raised = !is_begin && value_or_outcome == static_cast<std::uint64_t>(log::Outcome::raised);
  if (has_raised && rule.phase) record::emit(Kind::phase_raised, log::index_of(*rule.phase));
  if (activity == launch && !is_begin) {
    end_launch(has_raised);
    return;
  }
  mark_if_gpu_is_used(stream_of(activity));
  record::emit(is_begin ? rule.begin : Kind{static_cast<std::uint8_t>(static_cast<std::uint8_t>(rule.begin) + 1)},
               rule.phase ? log::index_of(*rule.phase) : value_or_outcome);
}

bool works_for_training() { return gpu_framework != nullptr && has_borrowed_ring(); }

/// The training thread waits for autograd's threads, so their waiting and compiling go into its ring.
[[gnu::hot]] void emit_hold_up_edge(Activity activity, bool is_begin, log::Outcome outcome = log::Outcome::returned) {
  const auto emit = [&] { emit_edge(activity, is_begin, static_cast<std::uint64_t>(outcome)); };
  const bool is_for_training = works_for_training();
  if (is_for_training || is_training_thread()) {
    is_begin ? training_thread.activities |= bits(activity) : training_thread.activities &= ~bits(activity);
  }
  if (is_for_training) {
    compute_stream() = backward_on_gpu().compute;
    emit_for_training(emit);
    return;
  }
  if ((open_activities & ~exchanging) == 0) compute_stream() = {};  // The job may have destroyed it since.
  emit();
}

}  // namespace

[[gnu::noinline]] bool is_autograd_thread() noexcept {
  static thread_local const bool answer = [] {
    std::array<char, 16> name{};
    return ::pthread_getname_np(::pthread_self(), name.data(), name.size()) == 0 &&
           std::string_view{name.data()}.starts_with(torch_names::autograd_thread_prefix);
  }();
  return answer;
}

[[gnu::noinline]] void offer_as_training_thread() noexcept {
  const void* owner = training_thread.owner.load(std::memory_order_relaxed);
  if (owner != nullptr || !training_thread.owner.compare_exchange_strong(owner, &open_activities)) return;
  training_thread.activities = open_activities;
  training_thread.thread = ::pthread_self();
  training_thread.id = thread_id();
}

bool is_between_phases(unsigned activities) noexcept { return activities == 0 || activities == bits(update, closure); }

[[gnu::hot]] bool is_training_thread() noexcept {
  return training_thread.owner.load(std::memory_order_relaxed) == &open_activities;
}

[[gnu::hot]] bool is_wanted(Activity activity) noexcept {
  const unsigned open = open_activities | (gpu_framework != nullptr && is_autograd_thread() ? bits(backward) : 0);
  return record::is_open() && (open & rule_of(activity).silent_within) == 0;
}

[[gnu::hot]] void begin(Activity activity, std::uint64_t value) noexcept {
  set_open_activities(open_activities | bits(activity));
  if ((bits(activity) & holding_up_backward) != 0) {
    emit_hold_up_edge(activity, true);
    return;
  }
  const bool trains = activity == backward || activity == update;
  if (trains && training_thread.owner.load(std::memory_order_relaxed) == nullptr) offer_as_training_thread();
  emit_edge(activity, true, value);
  if (activity == backward && gpu_framework != nullptr) lend_ring();
}

[[gnu::hot]] void end(Activity activity, log::Outcome outcome) noexcept {
  set_open_activities(open_activities & ~bits(activity));
  if ((bits(activity) & holding_up_backward) != 0) {
    emit_hold_up_edge(activity, false, outcome);
    return;
  }
  if (activity == fetch) probes::wait_probe().cancel();
  if (activity == update && outcome == log::Outcome::returned) training_thread.count_step();
  if (activity == update) record::prefetch_ring();
  if (activity == backward && gpu_framework != nullptr) end_loan();
  emit_edge(activity, false, static_cast<std::uint64_t>(outcome));
}

[[gnu::hot]] void note_collective(const log::Collective& collective) noexcept {
  const auto emit = [&] { record::emit(Kind::collective, collective.value()); };
  works_for_training() ? emit_for_training(emit) : emit();
}

void end_presumed_step(log::Presumption presumption) noexcept {
  offer_as_training_thread();
  training_thread.count_step();
  mark_if_gpu_is_used();
  record::emit(Kind::presumed_step, static_cast<std::uint64_t>(presumption));
}

[[gnu::hot]] void begin_final_wait(Activity activity) noexcept { emit_hold_up_edge(activity, true); }

[[gnu::hot]] void end_final_wait(Activity activity, log::Outcome outcome) noexcept {
  emit_hold_up_edge(activity, false, outcome);
}

void describe_loader(std::uint64_t workers, bool started_workers, std::optional<std::uint64_t> batch_size) noexcept {
  record::Group{}
      .add(Kind::loader_workers, workers)
      .add(Kind::loader_started_workers, started_workers ? 1 : 0)
      .add_if(Kind::loader_batch_size, batch_size)
      .emit();
}

[[gnu::hot]] void end_fetch(const Batch& batch) noexcept {
  set_open_activities(open_activities & ~bits(fetch));
  record::Group ending;
  probes::wait_probe().end(ending);
  mark_if_gpu_is_used();
  ending.add_if(Kind::batch_samples, batch.samples)
      .add_if(Kind::batch_nominal_samples, batch.samples ? std::nullopt : batch.nominal_samples)
      .add_if(Kind::batch_tokens, batch.tokens)
      .add_if(Kind::batch_unpadded_tokens, batch.unpadded_tokens)
      .add_if(Kind::batch_trimmed_tokens, batch.trimmed_tokens)
      .add_if(Kind::batch_record_size, batch.record_size)
      .add(Kind::fetch_end)
      .emit();
}

void begin_gc() noexcept { gc_begin_ns.store(record::monotonic_ns(), std::memory_order_relaxed); }

void end_gc() noexcept {
  const std::int64_t begin_ns = gc_begin_ns.exchange(0, std::memory_order_relaxed);
  const std::int64_t pause_ns = record::monotonic_ns() - begin_ns;
  if (begin_ns == 0 || pause_ns < shortest_gc_pause_ns || !record::is_open()) return;
  record::contain([pause_ns] { record::emit_shared(Kind::gc_pause, static_cast<std::uint64_t>(pause_ns)); });
}

void forget_open_activities() noexcept {
  open_activities = 0;
  std::construct_at(&backward_on_gpu());  // Without destroying the parent's recorder.
}

}  // namespace stepwatch::session
