#include "record/failure.hpp"

#include <atomic>
#include <cstdio>

namespace stepwatch::record {
namespace {

constinit std::atomic<bool> are_warnings_muted{false};
constinit std::atomic_flag has_warned;
constinit std::atomic_flag has_warned_of_loss;

}  // namespace

void print_warning(std::string_view message) noexcept {
  std::fprintf(stderr, "stepwatch: warning: %.*s\n", static_cast<int>(message.size()), message.data());
}

void mute_warnings(bool muted) noexcept { are_warnings_muted.store(muted); }

void warn_once(std::string_view message) noexcept {
  if (!are_warnings_muted.load() && !has_warned.test_and_set()) print_warning(message);
}

void warn_of_loss(std::string_view message) noexcept {
  if (are_warnings_muted.load() || has_warned_of_loss.test_and_set()) return;
  has_warned.test_and_set();
  print_warning(message);
}

}  // namespace stepwatch::record
