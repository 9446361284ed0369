// Which step a job is in right now, by the rules that the analysis applies afterwards (timeline/step_finder.hpp).
//
// A step ends with its last optimizer's update, and only what follows shows which was the last. So the answer is a
// range: after an update, two steps are possible until earlier steps' counts of optimizers, or the next event, decide.
#pragma once

#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "log/event.hpp"
#include "log/step_range.hpp"

namespace stepwatch::probes {

class LiveSteps {
 public:
  /// One thread at a time may call it, with that thread's own event.
  void add(log::Kind kind, std::uint64_t value);

  /// Whether this moment may belong to one of those steps.
  [[nodiscard]] bool may_be_in(const log::StepRange& steps) const;
  /// The number of the last step that has had an update, or was ended by `step()`.
  [[nodiscard]] std::optional<std::uint64_t> latest() const { return latest_; }

 private:
  [[nodiscard]] std::uint64_t next() const { return given_number_.value_or(latest_.value_or(0) + 1); }
  [[nodiscard]] bool joins_latest() const;
  void end_update();
  void end_explicit_step();

  std::optional<std::uint64_t> latest_;
  std::optional<std::uint64_t> given_number_;
  bool has_begun_ = false;
  bool is_explicit_ = false;

  // Of the latest step.
  std::thread::id updating_thread_;
  std::vector<std::uint64_t> optimizers_;
  bool may_go_on_ = false;
  bool has_new_batch_ = false;

  std::uint64_t optimizer_ = 0;  ///< Of the update that is under way.
  // Optimizers in one step, over those before the latest.
  std::optional<std::size_t> min_optimizers_;
  std::optional<std::size_t> max_optimizers_;
};

}  // namespace stepwatch::probes
