#include "compat/callbacks/speed.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::callbacks {
namespace {

constexpr const char* intra_step_tag = "time/intra_step (ms)";

}  // namespace

void SpeedMeter::begin_epoch(Time now) {
  epoch_begin_ = now;
  interrupt();
}

Metrics SpeedMeter::begin_batch(Time now, bool is_logged) {
  batch_begin_ = now;
  is_logged_ = is_logged;
  const std::optional<Time> last_end = std::exchange(batch_end_, std::nullopt);
  if (!is_logged || !wanted_.inter_step || !last_end) return {};
  return {{.tag = "time/inter_step (ms)", .value = in_ms(now - *last_end)}};
}

Metrics SpeedMeter::end_batch(Time now) {
  batch_end_ = now;
  batch_time_.reset();
  const std::optional<Time> begin = std::exchange(batch_begin_, std::nullopt);
  if (!wanted_.intra_step || !begin) return {};
  const Time batch_time = now - *begin;
  batch_time_ = batch_time;
  longest_unlogged_ = std::max(longest_unlogged_, batch_time);
  if (!is_logged_) return {};
  return {{.tag = intra_step_tag, .value = in_ms(batch_time)},
          {.tag = "time/intra_step_max (ms)", .value = in_ms(std::exchange(longest_unlogged_, {}))}};
}

Metrics SpeedMeter::end_epoch(Time now) {
  const std::optional<Time> begin = std::exchange(epoch_begin_, std::nullopt);
  if (!wanted_.epoch || !begin) return {};
  return {{.tag = "time/epoch (s)", .value = in_seconds(now - *begin)}};
}

std::string SpeedMeter::verbose_line() const {
  return batch_time_ ? std::string{intra_step_tag} + ": " + python_float(in_ms(*batch_time_)) : "";
}

}  // namespace stepwatch::callbacks
