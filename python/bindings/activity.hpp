// What the bindings of the hooks share.
#pragma once

#include <cstdint>
#include <optional>

#include "bindings.hpp"
#include "session/activity.hpp"

namespace stepwatch::python {

inline bool hooks_enabled = false;

inline bool wants(session::Activity activity) {
  if (!hooks_enabled) return false;
  if (activity != session::Activity::checkpoint) open_if_pending();  // Saving a file doesn't make a process a rank.
  return session::is_wanted(activity);
}

/// The value of the latest `forward_begin`.
inline std::uint64_t latest_forward = log::forward_in_training_mode;

/// Whether a forward's module, if it has one, is in training mode. Nothing for another activity.
std::optional<bool> is_training(session::Activity activity, PyObject* module);

/// Begins a wanted activity. `source` is the address of its loader, model or optimizer, or zero.
void begin_activity(session::Activity activity, std::uintptr_t source, std::optional<bool> training);
/// Once one has returned and ended. It may have been the end of a step.
void after_activity(session::Activity activity, std::uintptr_t source);

inline log::Outcome outcome_of(const PyObject* result) {
  return result == nullptr ? log::Outcome::raised : log::Outcome::returned;
}

/// A small number for the object at `address`, which itself would take seven bytes of log.
std::uint64_t number_of(std::uintptr_t address);

/// Records `next(iterator)`, which `function` does through its `entry` point. The fetch must be wanted.
PyObject* fetch(vectorcallfunc entry, PyObject* function, PyObject* iterator);

}  // namespace stepwatch::python
