#include "probes/nsight/nsight.hpp"

#include <atomic>
#include <mutex>

#include "probes/nsight/event_ranges.hpp"
#include "probes/nsight/profiled_steps.hpp"
#include "record/environment.hpp"
#include "record/failure.hpp"
#include "record/record.hpp"

namespace stepwatch::probes {
namespace {

constinit std::atomic<bool> ranges_are_requested{false};

class NsightObserver final : public record::Observer {
 public:
  explicit NsightObserver(const NsightRequest& request) {
    if (request.nvtx) ranges_.emplace();
    if (request.profile_steps) profiled_.emplace(*request.profile_steps);
  }

  /// In this order, so that the ranges of the profiled steps lie wholly within the capture.
  void see(std::span<const std::uint64_t> words) noexcept override {
    record::contain([&] {
      const std::scoped_lock lock{mutex_};
      for (const std::uint64_t word : words) {
        if (ranges_) ranges_->end(word);
      }
      if (profiled_) profiled_->see(words);
      for (const std::uint64_t word : words) {
        if (ranges_) ranges_->begin(word);
      }
    });
  }

  void finish() noexcept override {
    record::contain([&] {
      const std::scoped_lock lock{mutex_};
      ranges_.reset();
      if (profiled_) profiled_->finish();
      profiled_.reset();
    });
  }

 private:
  std::mutex mutex_;
  std::optional<EventRanges> ranges_;
  std::optional<ProfiledSteps> profiled_;
};

}  // namespace

NsightRequest nsight_request() {
  const std::string nvtx = record::environment(nvtx_variable);
  const std::string steps = record::environment(profile_steps_variable);
  return {.nvtx = !nvtx.empty() && nvtx != "0",
          .profile_steps =
              steps.empty() ? std::nullopt : std::optional{log::parse_step_range(profile_steps_variable, steps)}};
}

std::shared_ptr<record::Observer> nsight_observer(const NsightRequest& request) {
  ranges_are_requested.store(request.nvtx);
  return request.nvtx || request.profile_steps ? std::make_shared<NsightObserver>(request) : nullptr;
}

bool has_ranges_for_all() noexcept { return record::is_open() && ranges_are_requested.load(); }

}  // namespace stepwatch::probes
