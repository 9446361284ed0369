#include "record/ring.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::record {
namespace {

constexpr std::uint64_t reserve_divisor = 8;
/// Each thread has a stream of its own in the log, numbered from its ring and its turn at that ring.
constexpr std::uint64_t max_rings = std::uint64_t{1} << 22U;  // Linux has no more threads than this.

}  // namespace

Ring::Ring(std::uint64_t ring_index, std::uint64_t record_count) : index(ring_index) {
  cursor.mask = record_count - 1;
  cursor.records = reinterpret_cast<detail::Record*>(this + 1);
}

/// Whether an event is kept out of the reserve. The end of a scope or timer that is in the ring is not.
bool Ring::refuses(std::uint64_t event) {
  const log::Kind kind = kind_of(event);
  const auto name = static_cast<std::uint32_t>(value_of(event));
  if (kind == log::Kind::timer_begin) {
    if (refused_timer_count < refused_timers.size()) refused_timers[refused_timer_count++] = name;
    return true;
  }
  if (kind == log::Kind::timer_end) {
    const std::span open{refused_timers.data(), refused_timer_count};
    const auto found = std::ranges::find(open, name);
    if (found == open.end()) return false;
    *found = refused_timers[--refused_timer_count];
    return true;
  }
  if (kind == log::Kind::scope_begin) {
    ++refused_scopes;
    return true;
  }
  if (kind == log::Kind::scope_end && refused_scopes > 0) {
    --refused_scopes;
    return true;
  }
  return false;
}

std::uint64_t Ring::append(std::uint64_t ticks, std::span<const std::uint64_t> words) {
  std::uint64_t head = cursor.head.load(std::memory_order_relaxed);
  const std::uint64_t end = tail.load(std::memory_order_acquire) + capacity();
  const std::uint64_t limit = end - (capacity() / reserve_divisor);
  if (head < limit) refused_scopes = refused_timer_count = 0;

  const bool refused = head >= limit && refuses(words.front());
  if (refused || head + words.size() >= end) {  // One slot is kept for the gap.
    has_gap = has_gap || !refused;
    dropped.fetch_add(words.size(), std::memory_order_relaxed);
    return limit;
  }
  const auto put = [&](std::uint64_t next) { cursor.records[head++ & cursor.mask] = {.ticks = ticks, .word = next}; };
  if (std::exchange(has_gap, false)) put(word(log::Kind::gap));
  std::ranges::for_each(words, put);
  cursor.head.store(head, std::memory_order_release);
  return limit;
}

EncodedChunk encode_chunk(const Ring& ring, DrainProgress from, std::uint64_t head, const Calibration& calibration,
                          bool keep_scopes, log::EventEncoder& encoder) {
  // Not `cursor.records`: that is an address in the recording process, and this may be another.
  const auto* records = reinterpret_cast<const detail::Record*>(&ring + 1);
  const std::uint64_t mask = ring.cursor.mask;
  const std::uint64_t end = std::min(head, from.position + log::EventEncoder::max_events - 1);
  DrainProgress progress = from;
  const auto starts_thread = [&](std::uint64_t at) {
    return at > 0 && at < end && kind_of(records[at & mask].word) == log::Kind::thread_start;
  };
  if (starts_thread(from.position)) ++progress.earlier_threads;
  encoder.begin(ring.index + (progress.earlier_threads * max_rings), from.time_ns);
  for (; progress.position < end; ++progress.position) {
    if (progress.position > from.position && starts_thread(progress.position)) break;
    const detail::Record record = records[progress.position & mask];
    const log::Kind kind = kind_of(record.word);
    if (!keep_scopes && is_scope(kind)) {
      ++progress.filtered;
      continue;
    }
    encoder.add({.time_ns = calibration.to_ns(record.ticks), .kind = kind, .value = value_of(record.word)});
  }
  progress.time_ns = encoder.time_ns();
  progress.reported_drops = ring.dropped.load(std::memory_order_relaxed) + progress.filtered;
  if (progress.reported_drops != from.reported_drops) {
    encoder.add({.time_ns = progress.time_ns,
                 .kind = log::Kind::dropped,
                 .value = progress.reported_drops - from.reported_drops});
  }
  return {.bytes = encoder.finish(), .progress = progress};
}

}  // namespace stepwatch::record
