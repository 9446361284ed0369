#include "session/watchdog/open_phase.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "log/phase_edge.hpp"

namespace stepwatch::session {
namespace {

/// A phase with more events than this inside it is taken for `other`.
constexpr std::uint64_t max_events_looked_at = 65'536;

/// Calls `is_enough` with each event and its position, from the one before `from` backwards, until it returns true.
template <typename Visit>
void look_back(const record::RecordingThread& thread, std::uint64_t head, std::uint64_t from, Visit is_enough) {
  const detail::Cursor& cursor = thread.ring->cursor;
  const std::uint64_t count =
      std::min({head - thread.first_position, thread.ring->capacity() / 2, max_events_looked_at});
  for (std::uint64_t position = from; position-- > head - count;) {
    const std::uint64_t word =
        std::atomic_ref{cursor.records[position & cursor.mask].word}.load(std::memory_order_relaxed);
    const log::Event event{.time_ns = 0, .kind = record::kind_of(word), .value = record::value_of(word)};
    if (event.kind == log::Kind::gap || is_enough(event, position)) return;
  }
}

/// Goes back to the first begin that has no end.
OpenPhase open_phase_at(const record::RecordingThread& thread, std::uint64_t head, std::uint64_t from) {
  std::array<int, log::phase_count> ends{};
  OpenPhase open;
  look_back(thread, head, from, [&](const log::Event& event, std::uint64_t position) {
    const auto edge = log::edge_or_launch(event);  // One that is slow enough to be seen waits, as when NCCL connects.
    if (!edge) return false;
    if (!open.last_edge) open.last_edge = position + 1;
    ends[index_of(edge->phase)] += edge->is_begin ? -1 : 1;
    if (ends[index_of(edge->phase)] >= 0) return false;
    open.phase = edge->phase;
    return true;
  });
  return open;
}

}  // namespace

OpenPhase open_phase_of(const record::RecordingThread& thread, std::uint64_t head) {
  return open_phase_at(thread, head, head);
}

std::optional<log::Phase> phase_before_mark(const record::RecordingThread& thread, std::uint64_t head,
                                            std::uint64_t mark) {
  std::optional<log::Phase> phase;
  look_back(thread, head, head, [&](const log::Event& event, std::uint64_t position) {
    if (event.kind != log::Kind::device_mark || event.value != mark) return false;
    phase = open_phase_at(thread, head, position).phase;
    return true;
  });
  return phase;
}

}  // namespace stepwatch::session
