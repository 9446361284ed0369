// Which phase an event begins or ends.
#pragma once

#include <array>
#include <optional>

#include "log/event.hpp"

namespace stepwatch::log {

/// One end of a span of some phase.
struct PhaseEdge {
  Phase phase;
  bool is_begin;
  bool raised = false;
};

/// Of the pairs of kinds from `iter_begin` to `update_end`.
inline constexpr std::array phases_of_work{Phase::data, Phase::data, Phase::forward, Phase::backward, Phase::optimizer};

/// Nothing if the event neither begins nor ends a phase. Every event of a run passes through here, several times.
[[gnu::always_inline]] constexpr std::optional<PhaseEdge> phase_edge(const Event& event) {
  if (event.kind < Kind::phase_begin || event.kind > Kind::update_end) return std::nullopt;
  const auto position = static_cast<std::size_t>(event.kind) - static_cast<std::size_t>(Kind::phase_begin);
  const bool is_begin = position % 2 == 0;
  if (event.kind <= Kind::phase_end) {
    if (event.value >= phase_count) return std::nullopt;
    return PhaseEdge{.phase = static_cast<Phase>(event.value), .is_begin = is_begin};
  }
  return PhaseEdge{.phase = phases_of_work[(position / 2) - 1],
                   .is_begin = is_begin,
                   .raised = !is_begin && event.value == static_cast<int>(Outcome::raised)};
}

/// The same, with the launch of a collective as `communication`.
constexpr std::optional<PhaseEdge> edge_or_launch(const Event& event) {
  if (event.kind != Kind::launch_begin && event.kind != Kind::launch_end) return phase_edge(event);
  return PhaseEdge{.phase = Phase::communication, .is_begin = event.kind == Kind::launch_begin};
}

}  // namespace stepwatch::log
