#include "session/session.hpp"

#include <array>
#include <atomic>
#include <charconv>

#include "log/flops.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch {
namespace {

// A job sets these while it builds its model, which is often before its log opens. Zero is "not given".
constinit std::atomic<double> given_flops_per_step{0};
constinit std::atomic<double> given_peak_per_s{0};
constinit std::atomic<std::size_t> given_dtype{0};

void record_amount(const char* key, double amount) {
  std::array<char, 32> text{};
  char* const end = amount > 0 ? std::to_chars(text.begin(), text.end(), amount).ptr : text.begin();
  record::set_property(key, {text.begin(), end});
}

}  // namespace

void session::record_flops() {
  if (given_flops_per_step == 0) return;
  record_amount(log::key::flops_per_step, given_flops_per_step);
  record_amount(log::key::peak_flops, given_peak_per_s);
  record::set_property(log::key::flops_dtype, log::dtype_names[given_dtype]);
}

void set_flops(double per_step, std::string_view dtype, std::optional<double> peak_tflops) {
  const log::Flops flops = log::checked_flops(per_step, dtype, peak_tflops);
  given_dtype = flops.dtype.value_or(0);
  given_peak_per_s = flops.peak_per_s.value_or(0);
  given_flops_per_step = per_step;
  record::contain(session::record_flops);
}

}  // namespace stepwatch
