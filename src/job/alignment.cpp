#include "job/alignment.hpp"

#include <algorithm>
#include <utility>

#include "base/parallel.hpp"

namespace stepwatch::analysis {
namespace {

std::size_t step_count_of(const Member& member) { return member.process->timeline.steps.size(); }

}  // namespace

Alignment::Alignment(const Job& job, std::span<const Member> members)
    : lead_(std::ranges::max_element(members, {}, step_count_of)->process) {
  if (job.ranks_are_guessed) return;  // Nothing says that they keep step.
  shifted_.resize(std::ranges::max(members, {}, &Member::rank_index).rank_index + 1);
  for_each_index(members.size(), [&](std::size_t i) {
    const Member& member = members[i];
    if (member.process == lead_ || step_count_of(member) == 0) return;
    std::vector<StepMatch> found = match_steps(lead_->timeline, member.process->timeline);
    if (found != std::vector{StepMatch{.count = step_count_of(member)}}) shifted_[member.rank_index] = std::move(found);
  });
  while (!shifted_.empty() && !shifted_.back()) shifted_.pop_back();
}

const std::vector<StepMatch>* Alignment::shifted(const Member& member) const {
  if (member.rank_index >= shifted_.size()) return nullptr;
  const auto& found = shifted_[member.rank_index];
  return found ? &*found : nullptr;
}

std::vector<StepMatch> Alignment::matches(const Member& member) const {
  const std::vector<StepMatch>* const found = shifted(member);
  return found != nullptr ? *found : std::vector{StepMatch{.count = step_count_of(member)}};
}

std::optional<std::size_t> Alignment::index(const Member& member, std::size_t place) const {
  const std::vector<StepMatch>* const found = shifted(member);
  if (found == nullptr) return place < step_count_of(member) ? std::optional{place} : std::nullopt;
  const auto match = std::ranges::upper_bound(*found, place, {}, &StepMatch::end_place);
  if (match == found->end() || place < match->place) return std::nullopt;
  return match->index + (place - match->place);
}

std::size_t Alignment::place_near(const Member& member, std::size_t index) const {
  const std::vector<StepMatch>* const found = shifted(member);
  if (found == nullptr) return index;
  const auto match = std::ranges::upper_bound(*found, index, {}, &StepMatch::end_index);
  if (match == found->end()) return places() - 1;
  if (index < match->index) return std::max<std::size_t>(match->place, 1) - 1;
  return match->place + (index - match->index);
}

}  // namespace stepwatch::analysis
