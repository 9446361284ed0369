// One thread's queue of events on their way to the log.
//
//            tail                     head           limit        tail + capacity
//   written   |  waiting to be written  |     free      |  reserve  |
//
// The thread owns `head` and the slots from there on. The drain thread owns `tail`, and moves it only after
// write() has returned, so an event is always in the ring or in the log, whenever the process dies.
//
// Nobody waits. When the thread outruns the disk, events are dropped and counted: user scopes first, since
// only steps and phases may use the reserve.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "log/encoder.hpp"
#include "log/event.hpp"
#include "record/clock.hpp"
#include "stepwatch/detail/hot_path.hpp"

namespace stepwatch::record {

inline constexpr unsigned word_value_shift = 8;

constexpr std::uint64_t word(log::Kind kind, std::uint64_t value = 0) {
  return (value << word_value_shift) | static_cast<std::uint8_t>(kind);
}
constexpr log::Kind kind_of(std::uint64_t word) { return log::Kind{static_cast<std::uint8_t>(word)}; }
constexpr std::uint64_t value_of(std::uint64_t word) { return word >> word_value_shift; }
/// Scopes and timers: the events that are given up first.
constexpr bool is_scope(log::Kind kind) {
  using enum log::Kind;
  return kind == scope_begin || kind == scope_end || kind == timer_begin || kind == timer_end;
}

static_assert(detail::data_word == word(log::Kind::phase_begin, log::index_of(log::Phase::data)));

/// How far a ring's events have reached the log.
struct DrainProgress {
  std::uint64_t position = 0;
  std::int64_t time_ns = 0;
  std::uint64_t earlier_threads = 0;  ///< That have had this ring and have ended.
  std::uint64_t filtered = 0;         ///< Scope events left out because the log had reached its size limit.
  std::uint64_t reported_drops = 0;   ///< Dropped and filtered events that the log knows of.
};

/// The header of a ring. Its records follow it in memory.
struct alignas(64) Ring {
  Ring(std::uint64_t ring_index, std::uint64_t record_count);

  [[nodiscard]] std::uint64_t capacity() const { return cursor.mask + 1; }
  [[nodiscard]] std::uint64_t backlog() const { return cursor.head.load() - tail.load(); }

  /// Adds all of `words` or none, and returns the position up to which the hot path may go on by itself.
  std::uint64_t append(std::uint64_t ticks, std::span<const std::uint64_t> words);

  // Written by the recording thread.
  detail::Cursor cursor;
  std::atomic<std::uint64_t> dropped{0};
  std::uint64_t refused_scopes = 0;  ///< Open scopes whose begin was dropped, so that their end is too.
  bool has_gap = false;
  const std::uint64_t index;
  /// The same for timers, which end in any order and so go by name. Past this many, an end is kept, and ignored.
  std::array<std::uint32_t, 15> refused_timers{};
  std::uint32_t refused_timer_count = 0;

  // Written by the drain thread, on a cache line of its own.
  alignas(64) std::atomic<std::uint64_t> tail{0};
  DrainProgress written;
  /// A process can die between write() and moving `tail`. If the log is `in_flight_log_size` long, the write
  /// went through and `in_flight` is the true progress.
  DrainProgress in_flight;
  std::atomic<std::uint64_t> in_flight_log_size{0};

 private:
  [[nodiscard]] bool refuses(std::uint64_t event);
};

struct EncodedChunk {
  std::string_view bytes;  ///< May be empty.
  DrainProgress progress;
};

/// Encodes a chunk's worth of one thread's events from `from` up to position `head`.
EncodedChunk encode_chunk(const Ring& ring, DrainProgress from, std::uint64_t head, const Calibration& calibration,
                          bool keep_scopes, log::EventEncoder& encoder);

}  // namespace stepwatch::record
