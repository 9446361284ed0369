// The table of phases. Nothing else lists them: code asks for a phase's role, or loops over `phases`.
// docs/contributing.md says how to add one.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stepwatch::log {

/// The numbers are part of the file format, so a new phase goes at the end.
enum class Phase : std::uint8_t {
  data,
  forward,
  backward,
  communication,
  optimizer,
  checkpoint,
  evaluation,
  gc,
  compile,
  other,
  generation,
};

/// What a phase is to a step. It decides how steps, stragglers, drift, goodput and hangs treat the phase.
enum class PhaseRole : std::uint8_t {
  input,     ///< Getting the step's batches.
  compute,   ///< The step's own work, on the GPU if there is one.
  wait,      ///< For other ranks.
  periodic,  ///< Done every so many steps, between them. It may take long, and is no goodput.
  one_off,   ///< Preparation that should happen once, at any point of a step. It may take long, and is no goodput.
  pause,     ///< A short stop, at any point of a step.
  rest,      ///< What is in no other phase.
};

struct PhaseInfo {
  std::string_view name;  ///< Public: it is in the reports, and a scope of this name counts as the phase.
  PhaseRole role;
  int order;  ///< In the reports. The phases that every step has are in the order in which they happen.
};

/// A switch, so that the compiler objects to a phase without a row.
constexpr PhaseInfo info_of(Phase phase) {
  using enum PhaseRole;
  switch (phase) {
    case Phase::data: return {.name = "data", .role = input, .order = 10};
    case Phase::forward: return {.name = "forward", .role = compute, .order = 20};
    case Phase::backward: return {.name = "backward", .role = compute, .order = 30};
    case Phase::communication: return {.name = "communication", .role = wait, .order = 40};
    case Phase::optimizer: return {.name = "optimizer", .role = compute, .order = 50};
    case Phase::checkpoint: return {.name = "checkpoint", .role = periodic, .order = 60};
    case Phase::evaluation: return {.name = "evaluation", .role = periodic, .order = 70};
    case Phase::gc: return {.name = "gc", .role = pause, .order = 80};
    case Phase::compile: return {.name = "compile", .role = one_off, .order = 90};
    case Phase::other: return {.name = "other", .role = rest, .order = 100};
    case Phase::generation: return {.name = "generation", .role = compute, .order = 15};
  }
  return {};
}

/// Into an array that has something for each phase.
constexpr std::size_t index_of(Phase phase) { return static_cast<std::size_t>(phase); }
constexpr std::string_view name_of(Phase phase) { return info_of(phase).name; }
constexpr int order_of(Phase phase) { return info_of(phase).order; }

inline constexpr std::size_t phase_count = [] {
  std::size_t count = 0;
  while (!name_of(static_cast<Phase>(count)).empty()) ++count;
  return count;
}();

/// A table is quicker than the switch, and a report asks at many events.
inline constexpr auto phase_roles = [] {
  std::array<PhaseRole, phase_count> roles{};
  for (std::size_t i = 0; i < phase_count; ++i) roles[i] = info_of(static_cast<Phase>(i)).role;
  return roles;
}();

template <typename... Roles>
constexpr bool has_role(Phase phase, Roles... roles) {
  return ((phase_roles[index_of(phase)] == roles) || ...);
}
constexpr bool is_compute(Phase phase) { return has_role(phase, PhaseRole::compute); }
constexpr bool is_training(Phase phase) { return has_role(phase, PhaseRole::input, PhaseRole::compute); }
constexpr bool is_periodic(Phase phase) { return has_role(phase, PhaseRole::periodic); }
/// It may take far longer than a step, and training doesn't advance meanwhile.
constexpr bool is_downtime(Phase phase) { return has_role(phase, PhaseRole::periodic, PhaseRole::one_off); }

/// All of them, in their order.
inline constexpr auto phases = [] {
  std::array<Phase, phase_count> all{};
  for (std::size_t i = 0; i < phase_count; ++i) all[i] = static_cast<Phase>(i);
  std::ranges::sort(all, {}, order_of);
  return all;
}();

/// Those that pass `Test`, in their order.
template <bool (*Test)(Phase)>
inline constexpr auto phases_where = [] {
  std::array<Phase, static_cast<std::size_t>(std::ranges::count_if(phases, Test))> found{};
  std::ranges::copy_if(phases, found.begin(), Test);
  return found;
}();

constexpr std::optional<Phase> phase_numbered(std::uint64_t number) {
  return number < phase_count ? std::optional{static_cast<Phase>(number)} : std::nullopt;
}

constexpr std::optional<Phase> phase_named(std::string_view name) {
  const auto* found = std::ranges::find(phases, name, [](Phase phase) { return name_of(phase); });
  return found != phases.end() ? std::optional{*found} : std::nullopt;
}

}  // namespace stepwatch::log
