// For tests that really record: a clean environment, a place for the run and its rings, and child processes.
#pragma once

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "base/file.hpp"
#include "log/directory.hpp"
#include "runs/load.hpp"
#include "support.hpp"

namespace stepwatch::test {

/// A forked process that runs `body` and exits with 0, or with 1 if that throws. It never outlives the test.
class Child {
 public:
  template <typename Body>
  explicit Child(Body body) : pid_(::fork()) {
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ > 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      body();
    } catch (...) {
      ::_exit(1);
    }
    ::_exit(0);
  }
  ~Child() { kill(); }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Waits for the end. A signal gives its number, negated.
  int exit_code() {
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  /// Waits for the child to raise SIGSTOP. False if it ended instead.
  bool stops() {
    int status = 0;
    ::waitpid(pid_, &status, WUNTRACED);
    if (!WIFSTOPPED(status)) pid_ = 0;
    return pid_ != 0;
  }
  void kill() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    exit_code();
  }

 private:
  pid_t pid_;
};

class RecordingFixture : public testing::Test {
 protected:
  void SetUp() override {
    // The tests may themselves be running under a launcher.
    for (const char* name : {"STEPWATCH_DIR", "STEPWATCH_DISABLE", "STEPWATCH_CLOCK", "STEPWATCH_MAX_LOG_MB", "RANK",
                             "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "SLURM_JOB_ID"}) {
      set_variable(name, std::nullopt);
    }
    set_variable("STEPWATCH_SHM_DIR", rings_.path());
  }
  void TearDown() override {
    for (const auto& [name, value] : saved_) assign(name, value);
  }

  /// Until the end of the test.
  void set_variable(const std::string& name, const std::optional<std::string>& value) {
    const char* old = std::getenv(name.c_str());
    saved_.try_emplace(name, old == nullptr ? std::nullopt : std::optional<std::string>{old});
    assign(name, value);
  }

  [[nodiscard]] std::filesystem::path scratch(std::string_view name) const { return scratch_ / name; }
  [[nodiscard]] std::filesystem::path run() const { return scratch("run"); }
  [[nodiscard]] std::vector<std::filesystem::path> rings() const { return files_in(rings_.path()); }

  [[nodiscard]] analysis::Job job() const { return runs::load({run()}, {}); }

  // Of a run's first process.
  static analysis::Timeline timeline_of(const std::filesystem::path& directory) {
    return runs::load({directory}, {}).ranks.at(0).processes.at(0).timeline;
  }
  [[nodiscard]] analysis::Timeline timeline() const { return timeline_of(run()); }
  [[nodiscard]] std::string log_bytes() const { return read_text(log::list_logs(run()).at(0)); }

 private:
  static void assign(const std::string& name, const std::optional<std::string>& value) {
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  }

  TemporaryDirectory scratch_;
  TemporaryDirectory rings_;
  std::map<std::string, std::optional<std::string>> saved_;
};

using ScopeCounts = std::map<std::string, std::uint64_t>;

inline ScopeCounts counts_of(const std::vector<analysis::ScopeNode>& nodes) {
  ScopeCounts counts;
  for (const analysis::ScopeNode& node : nodes) counts[node.name] = node.count;
  return counts;
}

}  // namespace stepwatch::test
