#include "probes/nsight/event_ranges.hpp"

#include <algorithm>
#include <optional>
#include <string>

#include "record/record.hpp"

namespace stepwatch::probes {
namespace {

/// Beyond this many the oldest ends, so that scopes that are never left can't exhaust memory.
constexpr std::size_t max_open_ranges = 10'000;

constexpr std::uint64_t phase_word(log::Phase phase) {
  return record::word(log::Kind::phase_begin, log::index_of(phase));
}

/// The word of the scope, timer or phase that an event begins, if it begins one.
std::optional<std::uint64_t> begun_by(std::uint64_t word) {
  using enum log::Kind;
  switch (record::kind_of(word)) {
    case scope_begin:
    case timer_begin:
    case phase_begin: return word;
    case iter_begin:
    case fetch_begin: return phase_word(log::Phase::data);
    case forward_begin: return phase_word(log::Phase::forward);
    case backward_begin: return phase_word(log::Phase::backward);
    case update_begin: return phase_word(log::Phase::optimizer);
    case launch_begin: return phase_word(log::Phase::communication);
    default: return std::nullopt;
  }
}

/// What a begin has in common with its end. The values of a framework's two events differ.
std::uint64_t range_key(std::uint64_t begin) {
  const log::Kind kind = record::kind_of(begin);
  return record::is_scope(kind) || kind == log::Kind::phase_begin ? begin : record::word(kind);
}

}  // namespace

void EventRanges::begin(std::uint64_t word) {
  const auto begun = begun_by(word);
  if (!begun) return;
  if (open_.size() == max_open_ranges) open_.pop_back();
  open_.emplace_front(range_key(word), record::name_begun_by(*begun).c_str());
}

void EventRanges::end(std::uint64_t word) {
  if (!begun_by(word - 1)) return;
  const std::uint64_t key = range_key(word - 1);
  auto found = std::ranges::find_if(
      open_, [key](const Open& open) { return open.key == key && open.thread == std::this_thread::get_id(); });
  if (found == open_.end()) found = std::ranges::find(open_, key, &Open::key);
  if (found != open_.end()) open_.erase(found);
}

}  // namespace stepwatch::probes
