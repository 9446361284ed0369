#include "timeline/loop_habits.hpp"

#include <algorithm>
#include <utility>

#include "base/statistics.hpp"

namespace stepwatch::analysis {
namespace {

using log::Kind;

/// Under `no_sync()` a pass waits for microseconds. One that waits this part of the longest has exchanged gradients.
constexpr std::int64_t exchange_divisor = 10;
constexpr std::size_t max_kept_passes = 4096;

}  // namespace

void LoopHabitsCollector::add_loading(const log::Event& event) {
  const auto value = static_cast<double>(event.value);
  switch (event.kind) {
    case Kind::iter_begin:
      // A loader that is made anew for each pass has another number each time.
      if (const auto known = loaders_.find(event.value); known != loaders_.end()) begun_last_ = &known->second;
      if (begun_last_ != nullptr && begun_last_->current == 1 && !begun_last_->has_ended) ++habits_.single_batch_passes;
      begun_last_ = loader_ = &loaders_[event.value];
      loader_->current = 0;
      loader_->has_ended = false;
      break;
    case Kind::fetch_begin: loader_ = &loaders_[event.value]; break;
    case Kind::batch_samples: habits_.samples_a_batch = std::max(habits_.samples_a_batch.value_or(0), value); break;
    case Kind::batch_tokens: tokens_ = value; break;
    case Kind::batch_unpadded_tokens: habits_.padded_tokens += tokens_ - value; break;
    case Kind::batch_trimmed_tokens: habits_.trimmable_tokens += tokens_ - value; break;
    case Kind::step_tokens: habits_.has_given_tokens = true; break;
    case Kind::input_size: habits_.input_sizes.push_back({.time_ns = event.time_ns, .value = value}); break;
    case Kind::batch_record_size:
      if (value <= habits_.largest_batch_size) break;
      if (habits_.first_batch_size == 0) habits_.first_batch_size = value;
      habits_.earlier_largest_batch_size = habits_.largest_batch_size;
      habits_.largest_batch_size = value;
      habits_.batches_since_largest = 0;
      break;
    case Kind::fetch_end:
      if (loader_ == nullptr) break;
      loader_->has_ended = event.value == static_cast<int>(log::Outcome::exhausted);
      if (event.value == static_cast<int>(log::Outcome::returned)) {
        ++loader_->batches;
        ++loader_->current;
        ++habits_.batches_since_largest;
      }
      loader_->longest = std::max(loader_->longest, loader_->current);
      break;
    default: break;
  }
}

void LoopHabitsCollector::add_exchanging(const log::Event& event) {
  const auto is_wait = [&] {
    return is_in_backward_ && !waits_ns_.empty() && event.value == index_of(log::Phase::communication);
  };
  switch (event.kind) {
    case Kind::backward_begin:
      is_in_backward_ = true;
      habits_.max_passes_an_update = std::max(habits_.max_passes_an_update, ++passes_);
      if (waits_ns_.size() < max_kept_passes) waits_ns_.push_back(0);
      break;
    case Kind::backward_end: is_in_backward_ = false; break;
    case Kind::phase_begin:
      if (is_wait()) wait_begin_ns_ = event.time_ns;
      break;
    case Kind::phase_end:
      if (is_wait()) waits_ns_.back() += event.time_ns - std::exchange(wait_begin_ns_, event.time_ns);
      break;
    case Kind::update_end:
      if (passes_ > 0) ++updates_by_passes_[std::exchange(passes_, 0)];
      if (const std::int64_t longest = waits_ns_.empty() ? 0 : std::ranges::max(waits_ns_); longest > 0) {
        const auto is_exchange = [longest](std::int64_t ns) { return ns >= longest / exchange_divisor; };
        ++update_counts_[static_cast<std::size_t>(std::ranges::count_if(waits_ns_, is_exchange))];
      }
      waits_ns_.clear();
      break;
    default: break;
  }
}

LoopHabits LoopHabitsCollector::finish() {
  const auto main = std::ranges::max_element(loaders_, {}, [](const auto& loader) { return loader.second.batches; });
  if (main != loaders_.end()) {
    habits_.longest_pass = main->second.longest;
    habits_.latest_pass_has_ended = main->second.has_ended;
  }
  const auto usual = max_by_value(update_counts_);
  if (usual != update_counts_.end()) habits_.exchanges_an_update = usual->first;
  if (!updates_by_passes_.empty()) habits_.usual_passes_an_update = max_by_value(updates_by_passes_)->first;
  return habits_;
}

}  // namespace stepwatch::analysis
