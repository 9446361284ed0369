// Runs a command so that none of its processes outlives us, however we end.
//
//     stepwatch try -> keeper -> the command -> its ranks, workers and daemons
//
// The keeper has a session of its own, so Ctrl-C reaches no handler of the job's, which might save a checkpoint.
// Orphans become its children. Once the command ends, or the pipe from us closes, it kills all that are below it.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "cli/pipe.hpp"

namespace stepwatch::cli {

class ProcessTree {
 public:
  /// The command gets the signal mask `mask` and no input, and writes to the file `output`. The keeper
  /// calls `clean_up` once they are all gone. Throws Error.
  ProcessTree(std::span<char*> command, const std::filesystem::path& output, const sigset_t& mask,
              const std::function<void()>& clean_up);
  /// Returns when they are all gone.
  ~ProcessTree();
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;

  /// The command's, once it has ended.
  [[nodiscard]] std::optional<int> wait_status() const;

 private:
  Pipe lifeline_;
  Pipe status_;
  pid_t keeper_ = -1;
};

}  // namespace stepwatch::cli
