#include "session/watchdog/watchdog.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <random>
#include <utility>

#include "probes/host/host_sampler.hpp"
#include "probes/python/site_sampler.hpp"
#include "record/background.hpp"
#include "session/training_thread.hpp"

namespace stepwatch::session {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

/// A short run needs frequent looks to say anything, and a long one has enough with rare ones.
struct Cadence {
  milliseconds shortest;
  milliseconds longest;
  int age_divisor;

  [[nodiscard]] milliseconds at(Clock::duration age) const {
    return std::clamp(std::chrono::duration_cast<milliseconds>(age) / age_divisor, shortest, longest);
  }
};

constexpr Cadence look_cadence{.shortest = 10ms, .longest = 250ms, .age_divisor = 200};
constexpr Cadence gauge_cadence{.shortest = 25ms, .longest = 10s, .age_divisor = 60};
/// A job may go on to another loop.
constexpr Cadence loop_cadence{.shortest = 1s, .longest = 60s, .age_divisor = 4};
constexpr milliseconds look_before_training = 50ms;
constexpr milliseconds patience_for_loop = 300ms;
static_assert(look_cadence.longest.count() <= log::site_weight_mask);

class Watchdog {
 public:
  explicit Watchdog(HangWatch hangs) : hangs_(std::move(hangs)) {}

  void run() {
    std::unique_lock lock{mutex_};
    // At random moments, or the looks could keep time with the steps.
    std::minstd_rand random{static_cast<unsigned>(Clock::now().time_since_epoch().count())};
    std::uniform_real_distribution jitter{0.5, 1.5};
    for (;;) {
      const milliseconds interval = began_ ? look_cadence.at(Clock::now() - *began_) : look_before_training;
      if (stopped_.wait_for(lock, interval * jitter(random), [this] { return is_stopped_; })) return;
      hangs_.look();
      look(interval);
    }
  }

  void stop() {
    const std::scoped_lock lock{mutex_};
    is_stopped_ = true;
    stopped_.notify_one();
  }

 private:
  void look(milliseconds interval) {
    const pid_t id = training_thread.id.load();
    if (id == 0) return;
    const Clock::time_point now = Clock::now();
    if (!began_) began_ = now;
    const Clock::duration age = now - *began_;
    look_at_stack(now, age, interval);
    if (now < next_gauges_) return;
    next_gauges_ = now + gauge_cadence.at(age);
    if (!host_) host_.emplace();
    if (!host_->sample(id)) training_thread.release();
  }

  void look_at_stack(Clock::time_point now, Clock::duration age, milliseconds interval) {
    const unsigned open = training_thread.activities.load();
    // Until a phase has shown the way into the loop, a trainer's work would be blamed on its caller.
    const bool knows_loop = next_loop_look_ != Clock::time_point{} || age > patience_for_loop;
    const bool is_in_other = is_between_phases(open);
    if (is_in_other ? !knows_loop : now < next_loop_look_) return;
    std::vector<probes::Frame> frames = probes::frames_of(training_thread.thread.load());
    if (frames.empty() || training_thread.activities.load() != open) return;
    if (is_in_other) {
      sites_.sample(frames, interval);
      return;
    }
    sites_.note_loop(std::move(frames));
    next_loop_look_ = now + loop_cadence.at(age);
  }

  std::mutex mutex_;  // Held while looking.
  std::condition_variable stopped_;
  bool is_stopped_ = false;

  std::optional<Clock::time_point> began_;
  Clock::time_point next_gauges_;
  Clock::time_point next_loop_look_;
  std::optional<probes::HostSampler> host_;
  probes::SiteSampler sites_;
  HangWatch hangs_;
};

constinit std::atomic<std::shared_ptr<Watchdog>*> current_watchdog{nullptr};

}  // namespace

void start_watchdog(HangWatch hangs) {
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] { current_watchdog = nullptr; });
  stop_watchdog();
  training_thread.release();
  auto watchdog = std::make_shared<Watchdog>(std::move(hangs));
  record::run_in_background("stepwatch-watch", [watchdog] { watchdog->run(); });
  current_watchdog = new std::shared_ptr<Watchdog>{std::move(watchdog)};
}

void stop_watchdog() {
  if (const std::unique_ptr<std::shared_ptr<Watchdog>> watchdog{current_watchdog.exchange(nullptr)}; watchdog)
    (*watchdog)->stop();
}

}  // namespace stepwatch::session
