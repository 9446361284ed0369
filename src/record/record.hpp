// The process's recorder, as everything above this layer sees it. Any thread may call any of these, and
// without an open recording they do nothing. A forked child starts without one.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "log/event.hpp"
#include "log/gauges.hpp"
#include "log/properties.hpp"
#include "record/recorder.hpp"
#include "record/ring.hpp"

namespace stepwatch::record {

/// Names beyond this many share one, and longer names are cut, so that generated names can't exhaust memory.
inline constexpr std::size_t max_names = 10'000;
inline constexpr std::size_t max_name_bytes = 200;

/// Only `open` and `close` change it, and a fork.
inline constinit std::atomic<bool> recording{false};

/// Throws Error if the log can't be created, or if a recording is open already.
void open(const Settings& settings);
[[nodiscard]] inline bool is_open() noexcept { return recording.load(std::memory_order_relaxed); }
/// Returns once the log has all that was recorded so far.
void flush();
void close(log::Status status, std::string_view detail = {});

/// Also records all that follows into another log, until `close_second` or `close`. Meanwhile every event takes the
/// slow path. Throws Error if the log can't be created, or unless just one is open.
void open_second(const Settings& settings);
void close_second(log::Status status, std::string_view detail = {});

void set_property(std::string_view key, std::string_view value);

/// The word that begins the scope or phase called `name`. It stays valid for the life of the process.
std::uint64_t begin_word(std::string_view name);
/// The other way round, and for a timer's word too.
std::string name_begun_by(std::uint64_t word);

/// Tells the recorder that the program calls it directly, perhaps in tight loops. `begin_word` implies it.
void expect_bursts() noexcept;

/// Events that share one time, and are kept or dropped together. From one to eight of them.
class Group {
 public:
  Group& add(log::Kind kind, std::uint64_t value = 0) {
    words_[size_++] = word(kind, value);
    return *this;
  }
  Group& add_if(log::Kind kind, std::optional<std::uint64_t> value) { return value ? add(kind, *value) : *this; }
  void emit() const noexcept;

 private:
  std::array<std::uint64_t, 8> words_{};
  std::size_t size_ = 0;
};

[[gnu::always_inline]] inline void emit(log::Kind kind, std::uint64_t value = 0) noexcept {
  detail::emit(word(kind, value));
}

/// Fetches the slots of the calling thread's next few events. A ring is too large to stay in the caches.
inline void prefetch_ring() noexcept {
  constexpr std::uint64_t records_a_line = 4;
  constexpr std::uint64_t lines = 5;
  const detail::Cursor& cursor = *detail::thread_cursor;
  const std::uint64_t head = cursor.head.load(std::memory_order_relaxed);
  if (head >= cursor.limit.load(std::memory_order_relaxed)) return;
  for (std::uint64_t line = 1; line <= lines; ++line) {
    __builtin_prefetch(&cursor.records[(head + (line * records_a_line)) & cursor.mask], 1);
  }
}

/// For an event that belongs to the process rather than to the calling thread. It takes a lock.
void emit_shared(log::Kind kind, std::uint64_t value);
inline void emit_gauge(log::Gauge gauge, std::uint64_t reading) {
  emit_shared(log::Kind::gauge, log::gauge_value(gauge, reading));
}

/// How far one reader has followed a thread's events. A new one starts at the beginning.
struct Bookmark {
  std::uint64_t attachment = 0;  ///< Which thread, in which recording.
  std::uint64_t position = 0;
  std::uint64_t shared_position = 0;
};

struct Excerpt {
  std::vector<log::Event> events;
  std::vector<log::Event> shared_events;
  bool is_new_stream = false;  ///< The bookmark was of another thread or recording, or of none.
  bool is_whole = true;        ///< False if the first events had been overwritten.
};

/// What the calling thread has recorded since `bookmark`, which it moves on. It reads only memory, and takes nothing
/// away from the log or from other readers.
Excerpt read_since(Bookmark& bookmark);

}  // namespace stepwatch::record
