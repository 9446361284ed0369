#include "timeline/pipeline_passes.hpp"

#include <utility>

#include "base/intervals.hpp"
#include "log/phase_edge.hpp"

namespace stepwatch::analysis {
namespace {

using log::MicroBatch;

/// Enough for a mean, and little for each of thousands of ranks.
constexpr std::size_t max_kept_passes_a_rank = 2048;
constexpr std::size_t min_kept_steps = 8;

}  // namespace

void PassCollector::begin_pass(MicroBatch pass) {
  if (!current_.passes.empty()) current_.passes.back().seconds += static_cast<float>(trailing_s_);
  current_.passes.push_back({.of = pass});
  trailing_s_ = 0;
  has_waited_ = false;
}

void PassCollector::add_model_edge(MicroBatch::Pass pass, bool is_begin) {
  if (is_begin && open_passes_ == 0 && !is_marked_ &&
      (is_imported_ || has_waited_ || current_.passes.empty() || current_.passes.back().of.pass != pass)) {
    begin_pass({.pass = pass, .stage = stage_});
  }
  open_passes_ = std::max(open_passes_ + (is_begin ? 1 : -1), 0);
  if (!current_.passes.empty()) current_.passes.back().seconds += static_cast<float>(trailing_s_);
  trailing_s_ = 0;
}

void PassCollector::end_step() {
  StepPasses ended = std::exchange(current_, {});
  if (ended.passes.empty() || ended.step % stride_ != 0) return;
  kept_passes_ += ended.passes.size();
  kept_.push_back(std::move(ended));
  if (kept_passes_ <= max_kept_passes_a_rank || kept_.size() <= 2 * min_kept_steps) return;
  stride_ *= 2;
  std::erase_if(kept_, [this](const StepPasses& kept) { return kept.step % stride_ != 0; });
  kept_passes_ /= 2;
}

void PassCollector::add(const log::Event& event, std::size_t step, bool waits_within_stage) {
  using enum log::Phase;
  if (open_waits_ == 0 || waits_within_stage) trailing_s_ += to_seconds(event.time_ns - since_ns_);
  since_ns_ = event.time_ns;
  const auto edge = phase_edge(event);
  const bool is_marker = event.kind == log::Kind::micro_batch;
  if (event.kind == log::Kind::gap) open_waits_ = open_passes_ = 0;
  if (!edge && !is_marker) return;
  if ((is_marker || edge->is_begin) && step != current_.step) {
    end_step();
    current_.step = step;
  }
  if (is_marker) {
    if (!std::exchange(is_marked_, true)) current_.passes.clear();
    begin_pass(MicroBatch::of_value(event.value));
  } else if (edge->phase == communication) {
    open_waits_ = std::max(open_waits_ + (edge->is_begin ? 1 : -1), 0);
    has_waited_ = has_waited_ || open_passes_ == 0;
  } else if (edge->phase == forward || edge->phase == backward) {
    add_model_edge(edge->phase == forward ? MicroBatch::Pass::forward : MicroBatch::Pass::backward, edge->is_begin);
  }
}

std::vector<StepPasses> PassCollector::finish() && {
  end_step();
  return std::move(kept_);
}

}  // namespace stepwatch::analysis
