#include "measure/job_steps.hpp"

#include <algorithm>
#include <vector>

#include "measure/lockstep.hpp"

namespace stepwatch::analysis {
namespace {

constexpr std::array counted_rates{std::pair{&Counts::samples, &JobStep::samples_per_s},
                                   std::pair{&Counts::tokens, &JobStep::tokens_per_s},
                                   std::pair{&Counts::unpadded_tokens, &JobStep::unpadded_tokens_per_s}};

/// One step, summed over the ranks so far.
class StepSum {
 public:
  void add(const Member& member, const Alignment& alignment, std::size_t place) {
    const Timeline& timeline = member.process->timeline;
    if (const auto index = alignment.index(member, place)) {
      add(timeline, *index);
    } else if (!timeline.steps.empty() && alignment.place_near(member, timeline.steps.size() - 1) >= place) {
      is_lost_by_some_ = true;
    }
  }

  JobStep mean(const Job& job) && {
    const double weight_ms = 1e3 / static_cast<double>(ranks_);
    sum_.step_ms *= weight_ms;
    for (double& ms : sum_.phase_ms) ms *= weight_ms;
    for (auto& [name, ms] : sum_.scope_ms) ms *= weight_ms;
    for (std::size_t k = 0; k < counted_rates.size(); ++k) {
      if (is_lost_by_some_ || without_count_[k] == ranks_) continue;
      sum_.*counted_rates[k].second = rates_[k] * job.count_weight(without_count_[k]);
    }
    return std::move(sum_);
  }

 private:
  void add(const Timeline& timeline, std::size_t index) {
    const Step& step = timeline.steps[index];
    const double seconds = to_seconds(timeline.duration_ns(index));
    if (ranks_++ == 0) sum_.end_unix_s = to_seconds(timeline.unix_origin_ns() + step.end_ns);
    sum_.step_ms += seconds;
    sum_.slowest_step_ms = std::max(sum_.slowest_step_ms, 1e3 * seconds);
    for (std::size_t i = 0; i < log::phase_count; ++i) sum_.phase_ms[i] += step.phase_s[i];
    for (const auto& [name, column] : timeline.scope_s) sum_.scope_ms[name] += column[index];
    for (std::size_t k = 0; k < counted_rates.size(); ++k) {
      const Count count = step.counts.*counted_rates[k].first;
      if (!count.is_known()) ++without_count_[k];
      if (seconds > 0) rates_[k] += count.or_zero() / seconds;
    }
  }

  JobStep sum_;  ///< Its means are still sums of seconds.
  std::size_t ranks_ = 0;
  std::array<double, counted_rates.size()> rates_{};
  std::array<std::size_t, counted_rates.size()> without_count_{};
  bool is_lost_by_some_ = false;
};

/// Of the block of steps that begins at that place.
std::vector<StepSum> sums_from(std::size_t place, std::span<const Member> members, const Alignment& alignment) {
  std::vector<StepSum> sums(std::min(steps_a_block, alignment.places() - place));
  for (const Member& member : members) {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i].add(member, alignment, place + i);
  }
  return sums;
}

}  // namespace

JobStep job_step(const Job& job, std::span<const Member> members, const Alignment& alignment, std::size_t place) {
  StepSum sum;
  for (const Member& member : members) sum.add(member, alignment, place);
  return std::move(sum).mean(job);
}

void for_each_job_step(const Job& job, const std::function<void(const JobStep&)>& visit) {
  std::uint64_t number = 0;
  for (const std::vector<Member>& members : members_by_attempt(job.ranks)) {
    const Alignment alignment{job, members};
    // A job may number its steps on its first rank only.
    const Timeline& first = members.front().process->timeline;
    const Timeline& lead = alignment.lead().timeline;
    std::vector<StepSum> sums;
    for (std::size_t place = 0; place < alignment.places(); ++place) {
      if (place % steps_a_block == 0) sums = sums_from(place, members, alignment);
      JobStep combined = std::move(sums[place % steps_a_block]).mean(job);
      const auto index = first.renumbered.empty() ? std::nullopt : alignment.index(members.front(), place);
      number = lead.renumbered.empty() ? number + 1 : lead.number(place);
      if (index) number = first.number(*index);
      combined.number = number;
      visit(combined);
    }
  }
}

}  // namespace stepwatch::analysis
