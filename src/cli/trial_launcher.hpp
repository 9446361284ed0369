// Runs the user's command as trials, within a budget. python/stepwatch/_trial is their other side.
#pragma once

#include <chrono>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "trials/trial.hpp"

namespace stepwatch::cli {

class TrialLauncher {
 public:
  /// Blocks the signals that ask us to stop. One of them then ends the trial, and leaves no time. Throws Error.
  TrialLauncher(std::span<char*> command, double budget_s);
  ~TrialLauncher();
  TrialLauncher(const TrialLauncher&) = delete;
  TrialLauncher& operator=(const TrialLauncher&) = delete;

  /// Runs the job to see how long its steps and its loop are, and then as the first baseline. Throws Error.
  trials::Trial begin();
  trials::Trial run(const trials::Changes& changes, double limit_s);

  /// After the last trial: what they have made, and may be data.
  std::vector<std::string> tidy();

  [[nodiscard]] double seconds_spent() const;
  [[nodiscard]] double seconds_left() const;
  [[nodiscard]] const trials::Window& window() const { return window_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  /// Zero if none has come.
  [[nodiscard]] int interrupt() const { return interrupt_; }

 private:
  /// A trial ends once it has taken `steps` steps and `seconds`, or the fewest steps that are of use and `max_seconds`.
  /// Both are from the end of its first step.
  struct Plan {
    std::size_t steps = 0;
    double seconds = 0;
    double max_seconds = 0;
  };

  struct Ending {
    trials::Trial::End end = trials::Trial::End::measured;
    std::string reason;
    trials::Losses losses;
  };

  Ending launch(const std::string& name, const Plan& plan, double limit_s);
  void prepare(const Plan& plan);
  [[nodiscard]] analysis::Job recorded_job() const;
  [[noreturn]] void give_up(const Ending& ending) const;
  [[nodiscard]] std::filesystem::path trial_folder() const { return folder_ / std::to_string(count_); }

  [[nodiscard]] std::filesystem::path journal() const { return folder_ / "journal"; }

  std::span<char*> command_;
  double budget_s_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::system_clock::time_point wall_start_ = std::chrono::system_clock::now();
  std::filesystem::path folder_;
  sigset_t interrupts_{};
  sigset_t original_mask_{};
  trials::Window window_;
  std::size_t ranks_ = 0;  ///< Zero until they are known.
  std::size_t count_ = 0;
  int interrupt_ = 0;
};

}  // namespace stepwatch::cli
