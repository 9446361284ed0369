#include "probes/nsight/event_ranges.hpp"

#include <algorithm>
#include <optional>

#include "log/phase_edge.hpp"
#include "record/record.hpp"

namespace stepwatch::probes {
namespace {

/// Beyond this many the oldest ends, so that scopes that are never left can't exhaust memory.
constexpr std::size_t max_open_ranges = 10'000;

/// The word of the scope, timer or phase that an event begins, if it begins one.
std::optional<std::uint64_t> begun_by(std::uint64_t word) {
  const log::Kind kind = record::kind_of(word);
  if (kind == log::Kind::scope_begin || kind == log::Kind::timer_begin) return word;
  const auto edge = log::edge_or_launch({.time_ns = 0, .kind = kind, .value = record::value_of(word)});
  if (!edge || !edge->is_begin) return std::nullopt;
  return record::word(log::Kind::phase_begin, index_of(edge->phase));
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
