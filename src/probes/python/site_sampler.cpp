#include "probes/python/site_sampler.hpp"

#include <utility>

#include "record/record.hpp"

namespace stepwatch::probes {

std::vector<Frame> frames_of(pthread_t thread) {
  const StackReader read = stack_reader.load();
  std::vector<Stack> stacks = read == nullptr ? std::vector<Stack>{} : read(thread);
  return stacks.empty() ? std::vector<Frame>{} : std::move(stacks.front().frames);
}

void SiteSampler::sample(std::span<const Frame> frames, std::chrono::milliseconds weight) {
  if (frames.empty()) return;
  // A site that matters is met early. Those beyond the limit get a number without a property.
  constexpr std::size_t max_sites = 500;
  log::Site site = site_of(frames, in_loop_);
  std::uint64_t number = numbers_.size();
  if (const auto known = numbers_.find(site); known != numbers_.end()) {
    number = known->second;
  } else if (number < max_sites) {
    record::set_property(std::string{log::key::site_prefix} + std::to_string(number), log::site_text(site));
    numbers_.emplace(std::move(site), number);
  }
  record::emit_shared(log::Kind::site_sample,
                      log::site_sample_value(number, static_cast<std::uint64_t>(weight.count())));
}

}  // namespace stepwatch::probes
