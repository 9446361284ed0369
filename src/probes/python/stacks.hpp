// Python's stacks, as the core sees them. The bindings supply the reader.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "log/job_failure.hpp"
#include "log/site.hpp"

namespace stepwatch::probes {

struct Frame {
  std::string file;
  std::int64_t line = 0;
  std::string function;

  friend bool operator==(const Frame&, const Frame&) = default;
};

struct Stack {
  pthread_t thread{};
  std::vector<Frame> frames;  ///< Outermost first.
};

/// Reads one thread's stack or, without `only`, every thread's. It needs no GIL and stops no thread, so a stack that
/// changes meanwhile may be left out. One thread at a time may call it.
using StackReader = std::vector<Stack> (*)(std::optional<pthread_t> only);

/// Null in a process without Python.
inline constinit std::atomic<StackReader> stack_reader{nullptr};

/// The place to blame for `frames`, which are not empty. Those that they share with `in_loop`, a stack from
/// within a phase, are only the way into the loop: `trainer.fit(...)` is on the stack whatever happens.
log::Site site_of(std::span<const Frame> frames, std::span<const Frame> in_loop);

/// Whether the thread waits for a debugger's user. Merely running under a debugger doesn't count.
bool is_at_debugger_prompt(const Stack& stack);

/// As the log keeps them: only the innermost, if there are very many.
log::ThreadStack logged_stack(std::span<const Frame> frames, bool is_training_thread);

}  // namespace stepwatch::probes
