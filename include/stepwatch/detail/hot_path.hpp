// The part of the recorder that is inlined into callers. Not public: it may change in any release.
#pragma once

#include <atomic>
#include <cstdint>

namespace stepwatch::detail {

/// One event in a ring. The word holds its kind in the low byte and its value above that.
struct Record {
  std::uint64_t ticks;
  std::uint64_t word;
};
static_assert(sizeof(Record) == 16);

/// The writing end of a ring. Positions only grow; `mask` turns one into a slot.
struct Cursor {
  std::atomic<std::uint64_t> head{0};
  /// Below this position there is room. Zero sends every event to `emit_slowly`.
  std::atomic<std::uint64_t> limit{0};
  std::uint64_t mask = 0;
  Record* records = nullptr;
};

// In a loaded module the default TLS model costs a call into the dynamic linker, and glibc before 2.39 takes
// that call's slow path for good once a later library, such as torch, brings TLS of its own.
#ifdef __GLIBC__
#define STEPWATCH_DETAIL_FAST_TLS [[gnu::tls_model("initial-exec")]]
#else
#define STEPWATCH_DETAIL_FAST_TLS
#endif

/// Never null: a thread without a ring points at a cursor that has no room.
STEPWATCH_DETAIL_FAST_TLS extern constinit thread_local Cursor* thread_cursor;

inline std::uint64_t read_counter() noexcept {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  std::uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
#error "stepwatch supports x86-64 and aarch64"
#endif
}

/// Everything rare: a thread's first event, a ring that looks full, no recording, an untrusted counter.
void emit_slowly(std::uint64_t word) noexcept;

[[gnu::always_inline]] inline void emit(std::uint64_t word) noexcept {
  Cursor& cursor = *thread_cursor;
  const std::uint64_t head = cursor.head.load(std::memory_order_relaxed);
  if (head >= cursor.limit.load(std::memory_order_relaxed)) [[unlikely]] {
    emit_slowly(word);
    return;
  }
  cursor.records[head & cursor.mask] = {.ticks = read_counter(), .word = word};
  cursor.head.store(head + 1, std::memory_order_release);
}

/// The word that begins the `data` phase. An end's word is its begin's plus one.
inline constexpr std::uint64_t data_word = 3;

/// The `data` phase also finds out whether its long waits compute or sleep.
void begin_data() noexcept;
void end_data() noexcept;

inline void begin_scope(std::uint64_t word) noexcept { word == data_word ? begin_data() : emit(word); }
inline void end_scope(std::uint64_t word) noexcept { word == data_word ? end_data() : emit(word + 1); }

}  // namespace stepwatch::detail
