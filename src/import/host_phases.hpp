// The steps and phases of a trace's training thread, in the host's times.
#pragma once

#include <vector>

#include "import/trace.hpp"

namespace stepwatch::importer {

struct HostPhases {
  std::vector<Span> steps;  ///< Never empty. Each begins where the one before it ends.
  std::vector<Span> spans;  ///< Phases and scopes, within the steps.

  [[nodiscard]] Interval time() const {
    return {.begin_ns = steps.front().time.begin_ns, .end_ns = steps.back().time.end_ns};
  }
};

/// Throws Error if the trace has no steps.
HostPhases host_phases_of(const Trace& trace);

}  // namespace stepwatch::importer
