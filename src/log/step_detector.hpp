// The one rule for where a thread's steps end. The analysis applies it to a log, and --profile-steps to a live job.
//
// A step ends with an optimizer's update. Another optimizer's update on the same batches, as in a GAN, extends it.
// Until there is an optimizer, each backward pass ends one. From the first call of `step()` on, only such calls do.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "log/event.hpp"

namespace stepwatch::log {

struct StepEnd {
  bool extends_last = false;       ///< It is no new step, but the last one's true end.
  bool replaces_detected = false;  ///< It is of a surer kind than all the steps so far, which were parts of it.
  std::optional<std::uint64_t> given_number;
};

class StepDetector {
 public:
  /// Takes the thread's events in order, and returns the end of a step that one is.
  std::optional<StepEnd> add(Kind kind, std::uint64_t value) {
    if (kind == Kind::update_begin) optimizer_ = value;
    if (kind == Kind::optimizer_made) optimizers_.clear();  // It can't have had a part in the last step.
    if (kind == Kind::step_index) given_number_ = value;
    const Sign sign = sign_of(kind, value);
    if (sign == Sign::none || sign < sign_) return std::nullopt;

    const bool is_update = sign == Sign::update;
    const StepEnd end{.extends_last = is_update && update_extends_last_step(),
                      .replaces_detected = std::exchange(sign_, sign) < sign,
                      .given_number = std::exchange(given_number_, std::nullopt)};
    if (!end.extends_last) optimizers_.clear();
    if (is_update) optimizers_.push_back(optimizer_);
    has_new_batch_ = false;
    return end;
  }

  /// A training batch was fetched. Only the caller can tell that from a batch for evaluation.
  void note_batch() { has_new_batch_ = true; }

  /// Of the update that is under way.
  [[nodiscard]] bool update_extends_last_step() const {
    return !optimizers_.empty() && !has_new_batch_ && std::ranges::find(optimizers_, optimizer_) == optimizers_.end();
  }
  [[nodiscard]] std::size_t updates_in_last_step() const { return optimizers_.size(); }
  /// For the step that is under way.
  [[nodiscard]] std::optional<std::uint64_t> given_number() const { return given_number_; }

 private:
  /// That a step has ended. The surest is last.
  enum class Sign : std::uint8_t { none, gradient, backward, update, call };

  static Sign sign_of(Kind kind, std::uint64_t value) {
    if (kind == Kind::update_end) return value == static_cast<int>(Outcome::returned) ? Sign::update : Sign::none;
    if (kind == Kind::step) return Sign::call;
    if (kind != Kind::presumed_step) return Sign::none;
    return value == static_cast<int>(Presumption::gradient) ? Sign::gradient : Sign::backward;
  }

  std::vector<std::uint64_t> optimizers_;  ///< Those that have updated in the last step.
  std::uint64_t optimizer_ = 0;
  std::optional<std::uint64_t> given_number_;
  bool has_new_batch_ = false;
  Sign sign_ = Sign::none;
};

}  // namespace stepwatch::log
