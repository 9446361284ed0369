#include "probes/nsight/live_steps.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace stepwatch::probes {
namespace {

/// Loading a checkpoint, meeting the other ranks, compiling and a first evaluation come before the first step.
bool begins_training(log::Kind kind, std::uint64_t value) {
  using enum log::Kind;
  if (kind == phase_begin) {
    const auto phase = log::phase_numbered(value);
    return phase != log::Phase::checkpoint && phase != log::Phase::compile && phase != log::Phase::evaluation &&
           phase != log::Phase::gc && phase != log::Phase::communication;
  }
  return kind == iter_begin || kind == fetch_begin || kind == forward_begin || kind == backward_begin ||
         kind == update_begin || kind == scope_begin || kind == timer_begin || kind == step;
}

}  // namespace

void LiveSteps::add(log::Kind kind, std::uint64_t value) {
  has_begun_ = has_begun_ || begins_training(kind, value);
  const bool returned = value == static_cast<std::uint64_t>(log::Outcome::returned);
  const bool is_updating_thread = updating_thread_ == std::this_thread::get_id();  // Others fetch ahead.
  switch (kind) {
    case log::Kind::iter_begin:
    case log::Kind::fetch_begin: may_go_on_ = may_go_on_ && !is_updating_thread; break;
    case log::Kind::fetch_end: has_new_batch_ = has_new_batch_ || (is_updating_thread && returned); break;
    case log::Kind::optimizer_made:
      optimizers_.clear();
      may_go_on_ = false;
      break;
    case log::Kind::update_begin:
      optimizer_ = value;
      may_go_on_ = may_go_on_ && joins_latest();
      break;
    case log::Kind::update_end:
      if (returned && !is_explicit_) end_update();
      break;
    case log::Kind::step_index: given_number_ = value; break;
    case log::Kind::step: end_explicit_step(); break;
    default: break;
  }
}

bool LiveSteps::joins_latest() const {
  return !optimizers_.empty() && !has_new_batch_ && updating_thread_ == std::this_thread::get_id() &&
         std::ranges::find(optimizers_, optimizer_) == optimizers_.end();
}

void LiveSteps::end_update() {
  if (!joins_latest()) {
    if (const std::size_t count = optimizers_.size(); count > 0) {
      min_optimizers_ = std::min(min_optimizers_.value_or(count), count);
      max_optimizers_ = std::max(max_optimizers_.value_or(count), count);
    }
    latest_ = next();
    given_number_.reset();
    updating_thread_ = std::this_thread::get_id();
    optimizers_.clear();
    may_go_on_ = true;
    has_new_batch_ = false;
  }
  optimizers_.push_back(optimizer_);
}

void LiveSteps::end_explicit_step() {
  if (!std::exchange(is_explicit_, true)) latest_.reset();  // All that was detected is part of this step.
  latest_ = next();
  given_number_.reset();
  may_go_on_ = false;
}

bool LiveSteps::may_be_in(const log::StepRange& steps) const {
  const std::size_t count = optimizers_.size();
  const bool may_be_latest = may_go_on_ && count < max_optimizers_.value_or(std::numeric_limits<std::size_t>::max());
  const bool may_be_next = has_begun_ && (!may_go_on_ || count >= min_optimizers_.value_or(1));
  return (may_be_latest && latest_ && steps.contains(*latest_)) || (may_be_next && steps.contains(next()));
}

}  // namespace stepwatch::probes
