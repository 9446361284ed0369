#include "probes/host/wait_probe.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "base/file.hpp"
#include "probes/host/proc_text.hpp"
#include "record/clock.hpp"
#include "record/failure.hpp"

namespace stepwatch::probes {
namespace {

constexpr std::int64_t shortest_earning_wait_ns = 20'000;
constexpr std::int64_t earning_divisor = 250;
// The first wait that earns also gets this, so that a short run has some probes too.
constexpr std::int64_t first_grant_ns = 1'000'000;
// Enough to probe a thousand quick fetches, and so to catch the next of some rare, long stalls.
constexpr std::int64_t max_earnings_ns = 20'000'000;

std::uint64_t microseconds(std::int64_t ns) { return static_cast<std::uint64_t>(std::max<std::int64_t>(ns, 0)) / 1000; }

}  // namespace

std::optional<CpuUse> read_cpu_use(pid_t producer) {
  clockid_t clock = CLOCK_THREAD_CPUTIME_ID;
  if (producer != this_thread && ::clock_getcpuclockid(producer, &clock) != 0) return std::nullopt;
  const auto running_ns = read_clock_ns(clock);
  if (!running_ns) return std::nullopt;
  const std::string task = producer == this_thread ? "thread-self" : std::to_string(producer);
  return CpuUse{.running_ns = *running_ns,
                .queued_ns = integer_field(read_text("/proc/" + task + "/schedstat"), 1).value_or(0)};
}

[[gnu::cold]] std::optional<WaitProbe::Reading> WaitProbe::paid_read() {
  const std::int64_t start_ns = record::monotonic_ns();
  std::optional<Reading> use;
  record::contain([&] {
    const auto producer = read_cpu_use(producer_);
    // While this thread takes a batch over from a worker, that worker may sleep, but not on storage.
    const auto receiver = producer_ == this_thread ? CpuUse{} : read_cpu_use(this_thread);
    if (producer && receiver) use = {.producer = *producer, .receiver = *receiver};
  });
  // A read that was preempted is not charged in full, or one bad moment would stop the probing for long.
  constexpr std::int64_t max_charge_ns = 100'000;
  earnings_ns_ -= std::min(record::monotonic_ns() - start_ns, max_charge_ns);
  return use;
}

[[gnu::hot]] void WaitProbe::begin(std::optional<pid_t> producer) {
  producer_ = producer.value_or(this_thread);
  at_begin_.reset();
  if (producer && can_afford()) at_begin_ = paid_read();
  is_waiting_ = true;
  waited_.start();
}

[[gnu::hot]] void WaitProbe::end(record::Group& ending) {
  if (!std::exchange(is_waiting_, false)) return;
  const std::int64_t waited_ns = waited_.elapsed_ns();
  if (waited_ns < shortest_earning_wait_ns) return;
  if (!std::exchange(has_earned_, true)) earnings_ns_ = first_grant_ns;
  earnings_ns_ = std::min(earnings_ns_ + (waited_ns / earning_divisor), max_earnings_ns);
  if (at_begin_) end_probed(ending);
}

[[gnu::cold]] void WaitProbe::end_probed(record::Group& ending) {
  const auto at_end = paid_read();
  if (!at_end || !at_begin_) return;
  const CpuUse producer = at_end->producer - at_begin_->producer;
  const CpuUse receiver = at_end->receiver - at_begin_->receiver;
  ending.add(log::Kind::wait_running_us, microseconds(producer.running_ns + receiver.running_ns))
      .add(log::Kind::wait_queued_us, microseconds(producer.queued_ns + receiver.queued_ns));
  if (producer_ == this_thread) return;
  record::Group{}
      .add(log::Kind::receiver_running_us, microseconds(receiver.running_ns))
      .add(log::Kind::receiver_queued_us, microseconds(receiver.queued_ns))
      .add(log::Kind::wait_worker, static_cast<std::uint64_t>(producer_))
      .add(log::Kind::worker_busy_us, microseconds(at_end->producer.running_ns + at_end->producer.queued_ns))
      .emit();
}

}  // namespace stepwatch::probes
