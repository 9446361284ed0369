// Where another thread is, from the latest events in its ring.
#pragma once

#include <cstdint>
#include <optional>

#include "record/onlooker.hpp"

namespace stepwatch::session {

struct OpenPhase {
  log::Phase phase = log::Phase::other;
  std::optional<std::uint64_t> last_edge;  ///< Its position in the ring.
};

/// After the events before the position `head`.
OpenPhase open_phase_of(const record::RecordingThread& thread, std::uint64_t head);

/// The phase whose work the GPU does before it reaches that mark. Nothing if the mark isn't this thread's.
std::optional<log::Phase> phase_before_mark(const record::RecordingThread& thread, std::uint64_t head,
                                            std::uint64_t mark);

}  // namespace stepwatch::session
