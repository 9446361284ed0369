// What `stepwatch run` does between the end of the job and its own.
#pragma once

#include <csignal>
#include <filesystem>

#include "job/job.hpp"

namespace stepwatch::cli {

struct ClosingReport {
  std::filesystem::path run;
  std::filesystem::path launcher_log;
  analysis::Options options;
  bool is_wanted = true;
};

/// Saves what killed ranks left in this host's shared memory, and prints the report on stderr, or a line on why not.
/// It is bounded (bounded.hpp), and any of the blocked signals `interrupts` ends it.
void close_run(const ClosingReport& report, const sigset_t& interrupts);

}  // namespace stepwatch::cli
