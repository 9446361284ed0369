// The table of what a framework's hooks can report. Hooks fire inside one another (a transform is a module; a
// checkpointed layer runs forward within backward; one optimizer wraps another), so it says which calls are no event.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "log/event.hpp"

namespace stepwatch::session {

enum class Activity : std::uint8_t {
  iter,   ///< Beginning a pass over a loader.
  fetch,  ///< One `next()` of the pass.
  forward,
  compiled_call,  ///< A forward, unless an optimizer makes it: a compiled function may be part of the update.
  backward,
  update,
  checkpoint,
  compile,
  communication,  ///< A call in which the host may wait for other ranks.
  closure,        ///< The part of the loop that an optimizer calls back, which is not the update.
  /// A call that starts a collective and has a stream wait for it. It counts as communication only for as long as the
  /// GPU is behind when it returns. Where the host waits too, there is a `communication` within it.
  launch,
  /// A backward pass that only returns gradients. It may be for a penalty or an attack, so it is no sign of training.
  gradient,
  generation,  ///< A call that samples from a model.
};

/// A set of activities.
template <typename... Activities>
constexpr unsigned bits(Activities... activities) {
  return ((1U << static_cast<unsigned>(activities)) | ...);
}

inline constexpr unsigned exchanging = bits(Activity::communication, Activity::launch);

struct ActivityRule {
  const char* name = nullptr;  ///< Of its constant in `stepwatch._core`.
  log::Kind begin = log::Kind::phase_begin;
  unsigned silent_within = 0;
  std::optional<log::Phase> phase = std::nullopt;  ///< Unless the kind of event implies it.
};

/// A switch, so that the compiler objects to an activity without a row.
constexpr ActivityRule rule_for(Activity activity) {
  using enum Activity;
  using enum log::Kind;
  constexpr unsigned loading = bits(iter, fetch);
  constexpr unsigned not_the_model =
      loading | exchanging | bits(forward, compiled_call, backward, gradient, generation, checkpoint, compile);
  switch (activity) {
    case iter: return {.name = "ITER", .begin = iter_begin, .silent_within = loading};
    case fetch: return {.name = "FETCH", .begin = fetch_begin, .silent_within = loading};
    case forward: return {.name = "FORWARD", .begin = forward_begin, .silent_within = not_the_model};
    case compiled_call:
      return {.name = "COMPILED_CALL", .begin = forward_begin, .silent_within = not_the_model | bits(update)};
    case backward:
      return {
          .name = "BACKWARD", .begin = backward_begin, .silent_within = loading | bits(backward, gradient, compile)};
    case update: return {.name = "UPDATE", .begin = update_begin, .silent_within = loading | bits(update, compile)};
    case checkpoint:  // Pickling a tensor for an object collective calls torch.save.
      return {.name = "CHECKPOINT",
              .silent_within = loading | exchanging | bits(checkpoint, compile),
              .phase = log::Phase::checkpoint};
    case compile: return {.name = "COMPILE", .silent_within = bits(compile), .phase = log::Phase::compile};
    case communication:
      return {
          .name = "COMMUNICATION", .silent_within = bits(compile, communication), .phase = log::Phase::communication};
    case closure:
      return {.name = "CLOSURE", .silent_within = not_the_model | bits(closure), .phase = log::Phase::other};
    case gradient: return {.name = "GRADIENT", .silent_within = not_the_model, .phase = log::Phase::backward};
    case generation:  // Lightning's `training_step` may make it.
      return {.name = "GENERATION", .silent_within = not_the_model & ~bits(forward), .phase = log::Phase::generation};
    case launch:
      return {.name = "LAUNCH",
              .begin = launch_begin,
              .silent_within = exchanging | bits(compile),
              .phase = log::Phase::communication};
  }
  return {};
}

/// By Activity.
inline constexpr auto activity_rules = [] {
  constexpr std::size_t count = [] {
    std::size_t found = 0;
    while (rule_for(static_cast<Activity>(found)).name != nullptr) ++found;
    return found;
  }();
  std::array<ActivityRule, count> rules;
  for (std::size_t i = 0; i < count; ++i) rules[i] = rule_for(static_cast<Activity>(i));
  return rules;
}();

constexpr const ActivityRule& rule_of(Activity activity) { return activity_rules[static_cast<std::size_t>(activity)]; }

}  // namespace stepwatch::session
