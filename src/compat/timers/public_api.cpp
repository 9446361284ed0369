#include "stepwatch/timers.hpp"

#include <cstdio>
#include <unordered_map>
#include <utility>

#include "compat/timers/group.hpp"
#include "compat/timers/stopwatch.hpp"
#include "probes/gpu/cuda.hpp"

namespace stepwatch {

Timer::Timer(std::string_view name) : stopwatch_(std::make_shared<timing::Stopwatch>(name, false)) {}

Timer::Timer(std::shared_ptr<timing::Stopwatch> stopwatch, std::shared_ptr<Communicator> ranks) noexcept
    : stopwatch_(std::move(stopwatch)), barrier_group_(std::move(ranks)) {}

void Timer::wait_if(bool barrier) const {
  if (barrier && barrier_group_) barrier_group_->barrier();
}

void Timer::start(Options options) {
  if (!stopwatch_) return;
  wait_if(options.barrier);
  if (options.sync) probes::synchronize_device(options.stream);
  if (options.nvtx_push) stopwatch_->open_range();
  stopwatch_->start();
}

void Timer::stop(Options options) {
  if (!stopwatch_) return;
  wait_if(options.barrier);
  if (options.sync) probes::synchronize_device(options.stream);
  stopwatch_->stop();
}

void Timer::reset() noexcept {
  if (stopwatch_) stopwatch_->reset();
}

Seconds Timer::elapsed(ElapsedOptions options) {
  if (!stopwatch_) timing::refuse_dummy_reading();
  wait_if(options.barrier);
  return stopwatch_->elapsed(options.reset);
}

Seconds Timer::active_time() const {
  if (!stopwatch_) timing::refuse_dummy_reading();
  return stopwatch_->active_time();
}

void Timer::set_barrier_group(std::shared_ptr<Communicator> ranks) noexcept { barrier_group_ = std::move(ranks); }

struct Timers::State {
  timing::Group group;
  std::shared_ptr<Communicator> ranks;
  std::unordered_map<const timing::Stopwatch*, Timer> timers;  ///< Under null, the one that does nothing.
};

Timers::Timers(int log_level, LogOption log_option, TimersOptions options)
    : state_(new State{
          .group = {log_level, log_option, options.strict}, .ranks = std::move(options.ranks), .timers = {}}) {}

Timers::~Timers() = default;
Timers::Timers(Timers&& other) noexcept = default;
Timers& Timers::operator=(Timers&& other) noexcept = default;

Timer& Timers::operator()(std::string_view name, std::optional<int> log_level) {
  const auto stopwatch = state_->group.find(name, log_level);
  if (const auto known = state_->timers.find(stopwatch.get()); known != state_->timers.end()) return known->second;
  return state_->timers.emplace(stopwatch.get(), Timer{stopwatch, state_->ranks}).first->second;
}

std::vector<TimerFigures> Timers::gather(const GatherOptions& options) {
  return state_->group.figures(options, state_->ranks.get());
}

std::optional<std::string> Timers::table(const GatherOptions& options) {
  return state_->group.table(options, state_->ranks.get());
}

void Timers::log(const GatherOptions& options, std::optional<int> rank) {
  auto text = state_->group.table_for(rank, options, state_->ranks.get());
  if (!text) return;
  text->push_back('\n');
  std::fwrite(text->data(), 1, text->size(), stdout);
  std::fflush(stdout);
}

}  // namespace stepwatch
