#include "timeline/collective_use.hpp"

#include <utility>

#include "base/intervals.hpp"
#include "timeline/step_groups.hpp"

namespace stepwatch::analysis {

CollectiveTotals& CollectiveCollector::totals_in(std::size_t step) {
  const log::Collective collective = current_.value_or(log::Collective{});
  std::vector<CollectiveTotals>& totals = use_.totals[{.kind = collective.kind, .group = collective.group}];
  totals.resize(std::max(totals.size(), step_group_of(step) + 1));
  return totals[step_group_of(step)];
}

void CollectiveCollector::enter(log::Collective collective, std::optional<std::size_t> step) {
  has_raised_ = false;
  if (collective.is_awaited) {
    const auto latest = latest_.find(collective.kind);
    if (collective.group != 0 || latest != latest_.end())
      current_ = collective.group != 0 ? collective : latest->second;
    return;
  }
  current_ = latest_[collective.kind] = collective;
  if (!step) return;
  CollectiveTotals& totals = totals_in(*step);
  ++totals.calls;
  totals.bytes += static_cast<double>(collective.bytes);
}

void CollectiveCollector::add(const log::Event& event, std::optional<std::size_t> in_step) {
  using enum log::Kind;
  if (open_waits_ > 0 && in_step) totals_in(*in_step).wait_s += to_seconds(event.time_ns - since_ns_);
  since_ns_ = event.time_ns;
  const int wait = event.value == index_of(log::Phase::communication) ? 1 : 0;
  switch (event.kind) {
    case collective: enter(log::Collective::of_value(event.value), in_step); break;
    case phase_begin: open_waits_ += wait; break;
    case phase_end: open_waits_ = std::max(open_waits_ - wait, 0); break;
    case phase_raised: has_raised_ = has_raised_ || wait > 0; break;
    case launch_begin: open_launches_ = 1; break;
    case launch_end: open_launches_ = 0; break;
    case gap: open_waits_ = open_launches_ = 0; break;
    case device_mark:
      if (stalled_gpu_.is_behind() && event.value == stalled_gpu_.mark) on_stalled_gpu_ = current_;
      break;
    default: break;
  }
}

CollectiveUse CollectiveCollector::finish() && {
  const bool is_behind = stalled_gpu_.is_behind();
  use_.last = is_behind ? on_stalled_gpu_ : current_;
  use_.is_in_last =
      is_behind ? stalled_gpu_.phase == log::Phase::communication : open_waits_ + open_launches_ > 0 || has_raised_;
  return std::move(use_);
}

}  // namespace stepwatch::analysis
