#include "timeline/batch_ledger.hpp"

#include <utility>

namespace stepwatch::analysis {

void BatchLedger::Queue::take(std::size_t count, Counts& into) {
  for (; count > 0 && size() > 0; --count) into += batches[taken++];
  if (taken >= size()) batches.erase(batches.begin(), batches.begin() + std::exchange(taken, 0));
}

void BatchLedger::add(const Work& work) {
  Queue& queue = loaders_[work.source];
  if (work.type == Work::Type::batch) queue.batches.push_back(work.counts);
  if (work.type == Work::Type::iter) {
    Counts abandoned;
    // What a pass leaves over was abandoned or skipped, unless it may yet prove to be the last step's.
    if (!queue.is_exhausted || queue.has_served) queue.take(std::exchange(queue.held, 0), abandoned);
    queue.pass_began = true;
  }
  queue.is_exhausted = work.type == Work::Type::exhausted;
}

BatchLedger::Used BatchLedger::end_step(std::size_t uses) {
  Used used;
  std::erase_if(loaders_, [](const auto& entry) { return entry.second.batches.empty(); });
  for (auto& [loader, queue] : loaders_) {
    // A surplus at the start of a pass is a look-ahead, unless the next step has one too.
    const bool may_be_look_ahead = queue.pass_began && queue.held == 0 && !queue.uses_surplus;
    const bool surplus_again = !may_be_look_ahead && queue.size() - queue.held > uses;
    const bool was_never_look_ahead = surplus_again && !queue.has_served;
    if (was_never_look_ahead) queue.take(queue.held, used.in_previous_step);
    const std::size_t fresh = queue.size() - (was_never_look_ahead ? 0 : queue.held);
    queue.take(surplus_again ? fresh : uses, used.now);
    queue.uses_surplus = queue.uses_surplus || was_never_look_ahead;
    queue.has_served = queue.held > 0 && !was_never_look_ahead;
    queue.held = queue.size();
    queue.pass_began = false;
  }
  return used;
}

}  // namespace stepwatch::analysis
