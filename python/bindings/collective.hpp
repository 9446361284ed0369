// Which collective a hooked call is, on which group, and how large.
#pragma once

#include <optional>
#include <string_view>

#include "call.hpp"
#include "log/collective.hpp"

namespace stepwatch::python {

/// Throws if there is none of that name.
log::CollectiveKind collective_named(std::string_view name);

/// Records it. Nothing if it is only a part of another, as `isend` is of `send`.
std::optional<log::Collective> begin_collective(log::CollectiveKind kind, const Call& call);
/// `result` may be the `Work` that is waited for later, or null.
void end_collective(const log::Collective& collective, PyObject* result);

/// The call waits for the latest collective of that kind or, if that is unknown, for the `Work` that is its first
/// argument.
void note_wait(log::CollectiveKind kind, const Call& call);

}  // namespace stepwatch::python
