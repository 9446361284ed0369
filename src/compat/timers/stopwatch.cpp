#include "compat/timers/stopwatch.hpp"

#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "compat/timers/wording.hpp"
#include "probes/nsight/nsight.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"

namespace stepwatch::timing {
namespace {

record::TickSource tick_source() {
  static const record::TickSource source = record::choose_tick_source();
  return source;
}

std::uint64_t timer_word(std::string_view name) {
  const std::uint64_t word = record::begin_word(name);
  if (record::kind_of(word) == log::Kind::phase_begin) return word;
  return record::word(log::Kind::timer_begin, record::value_of(word));
}

}  // namespace

Stopwatch::Stopwatch(std::string_view name, bool strict)
    : begin_word_(timer_word(name)),
      source_(tick_source()),
      is_plain_(can_be_plain()),
      is_strict_(strict),
      settled_at_(record::read_clocks(source_, 0)),
      name_(name) {}

Stopwatch::~Stopwatch() { try_stop(); }  // Or its phase would own the rest of the run.

bool Stopwatch::can_be_plain() const noexcept {
  return source_ == record::TickSource::counter && begin_word_ != detail::data_word;
}

std::uint64_t Stopwatch::mark_slowly(std::uint64_t edge) noexcept {
  if (record::is_open()) edge == 0 ? detail::begin_scope(begin_word_) : detail::end_scope(begin_word_);
  const std::uint64_t ticks = record::read_ticks(source_);
  if (range_ && edge == 1) [[unlikely]] {
    range_.reset();
    is_plain_ = can_be_plain();
  }
  return ticks;
}

void Stopwatch::open_range() noexcept {
  if (is_running_ || probes::has_ranges_for_all()) return;
  range_.emplace(name_.c_str());
  is_plain_ = false;
}

void Stopwatch::start() {
  if (!try_start()) complain("was started while it was running");
}

void Stopwatch::stop() {
  if (!try_stop()) complain("was stopped while it was not running");
}

void Stopwatch::complain(std::string_view problem) {
  if (has_warned_) return;
  const std::string message = "timer " + in_quotes(name_) + " " + std::string{problem};
  if (is_strict_) throw Error(message + "; give each start one stop");
  has_warned_ = true;
  record::print_warning(message + "; such calls are ignored, so it counts from its first start to its first stop");
}

void Stopwatch::settle() noexcept {
  const record::ClockReading now = record::read_clocks(source_, 0);
  const record::ClockReading then = std::exchange(settled_at_, now);
  if (is_running_) {
    count_until(now.ticks);
    started_ticks_ = now.ticks;
  }
  // As a share of the monotonic clock's time, which it therefore can't exceed whatever the counter did.
  const auto ticks = static_cast<double>(std::exchange(unsettled_ticks_, 0));
  const auto all_ticks = static_cast<double>(static_cast<std::int64_t>(now.ticks - then.ticks));
  const double share = ticks / std::max({all_ticks, ticks, 1.0});
  const Seconds time = share * std::chrono::nanoseconds{std::max<std::int64_t>(now.ns - then.ns, 1)};
  elapsed_ += time;
  active_ += time;
}

void Stopwatch::reset() noexcept {
  try_stop();
  elapsed(true);
}

Seconds Stopwatch::elapsed(bool reset) noexcept {
  settle();
  return reset ? std::exchange(elapsed_, Seconds{}) : elapsed_;
}

Seconds Stopwatch::active_time() noexcept {
  settle();
  return active_;
}

void Stopwatch::set_elapsed(Seconds time) {
  if (!std::isfinite(time.count()) || time < Seconds{}) {
    throw Error("an elapsed time must be finite and not negative, not " + shortest(time.count()));
  }
  settle();
  elapsed_ = time;
}

void Stopwatch::set_active_time(Seconds time) noexcept { active_ = time; }

void Stopwatch::deduct(Seconds time) noexcept { elapsed_ = std::max(elapsed_ - time, Seconds{}); }

void refuse_dummy_reading() {
  throw Error("this timer's log_level is above its group's, so it measures nothing; lower it, or raise the group's");
}

}  // namespace stepwatch::timing
