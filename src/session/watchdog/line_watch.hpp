// The watchdog's part in finding the lines: it samples stacks, and logs the start-up and the traced steps.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <random>
#include <string>
#include <utility>

#include "probes/host/process.hpp"
#include "probes/python/stack_sampler.hpp"
#include "session/detail/trace.hpp"
#include "session/watchdog/startup.hpp"

namespace stepwatch::session {

/// Has the property `key` logged with the number of that line's site. It may come before the log opens.
void note_line(std::string key, log::Frame frame);

class LineWatch {
 public:
  explicit LineWatch(StartupProfile startup);
  LineWatch(const LineWatch&) = delete;
  LineWatch& operator=(const LineWatch&) = delete;

  void look_before_training();
  /// `age` is that of the training, and the look stands for `interval`.
  void look(std::chrono::steady_clock::duration age, std::chrono::milliseconds interval);

  void add_trace(std::shared_ptr<Trace> trace) { traces_.push_back(std::move(trace)); }
  /// At the end, a trace that the GPU hasn't come through is logged without its entries.
  void write_traces(bool is_the_end);

 private:
  void write_noted_lines();
  [[nodiscard]] double chance_within_phases(std::chrono::steady_clock::duration age,
                                            std::chrono::milliseconds interval) const;

  log::SiteTable sites_;
  probes::StackSampler sampler_{sites_};
  probes::SleepProbe sleep_;
  std::optional<StartupProfile> startup_;
  std::deque<std::shared_ptr<Trace>> traces_;

  std::optional<std::chrono::steady_clock::duration> next_loop_look_;
  std::uint64_t steps_before_;
  std::size_t samples_within_phases_ = 0;
  std::minstd_rand random_{static_cast<unsigned>(std::chrono::steady_clock::now().time_since_epoch().count())};
};

}  // namespace stepwatch::session
