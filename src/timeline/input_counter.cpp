#include "timeline/input_counter.hpp"

#include <utility>

namespace stepwatch::analysis {

void InputCounter::add(const Work& forward) {
  if (forward.begins_micro_batch) end_micro_batch();
  if (!forward.has_grad || (first_ ? first_->source != forward.source : forward.input.rows == 0)) return;
  // Several calls for one backward pass may be of more samples, or of the same ones again, as a recurrent cell's are.
  // A count with holes would pass for the whole. In the first step, an earlier call only tried the model out.
  // The same goes for a tensor that a step gives again: it is a line search's, or a benchmark's stand-in for new ones.
  const bool is_again = first_ || (model_ == forward.source && forward.input.is_repeated);
  has_given_up_ = has_given_up_ || (is_again && !is_first_step_);
  first_ = forward;
}

/// A pass that begins with another module, as a GAN's second does, is of the same samples.
void InputCounter::end_micro_batch() {
  const std::optional<Work> first = std::exchange(first_, std::nullopt);
  if (!first || first->source != model_.value_or(first->source)) return;
  model_ = first->source;
  if (!first->input.may_be_time_first) counted_.counts.samples += Count{first->input.rows};
  if (first->input.width > 0) counted_.counts.tokens += Count{first->input.tokens()};
  counted_.is_text = first->input.is_text;
}

InputCounter::Counted InputCounter::end_step() {
  end_micro_batch();
  model_.reset();
  is_first_step_ = false;
  const Counted counted = std::exchange(counted_, {});
  return has_given_up_ ? Counted{} : counted;
}

}  // namespace stepwatch::analysis
