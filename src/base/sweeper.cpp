#include "base/sweeper.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <sstream>
#include <system_error>

namespace stepwatch {
namespace {

constexpr std::size_t max_mapped_bytes = std::size_t{32} << 20U;
/// A thread reads up to 20 MB in this time.
constexpr std::chrono::milliseconds sweep_interval{2};

struct SweptRanges {
  std::mutex mutex;
  std::map<char*, std::size_t> sizes;
  std::size_t floor = 0;  ///< The resident bytes of other files.
};

SweptRanges& swept_ranges() {
  static auto* const ranges = new SweptRanges;  // Python may free a run after the destructors of statics.
  return *ranges;
}

std::size_t resident_file_bytes() {
  std::size_t size = 0;
  std::size_t resident = 0;
  std::size_t of_files = 0;
  std::istringstream{read_text("/proc/self/statm")} >> size >> resident >> of_files;
  return of_files * static_cast<std::size_t>(::getpagesize());
}

void sweep_if_due() {
  SweptRanges& ranges = swept_ranges();
  const std::scoped_lock lock{ranges.mutex};
  if (ranges.sizes.empty()) return;
  const std::size_t resident = resident_file_bytes();
  ranges.floor = std::min(ranges.floor, resident);
  if (resident - ranges.floor < max_mapped_bytes) return;
  for (const auto& [address, size] : ranges.sizes) ::madvise(address, size, MADV_DONTNEED);
  // Other files' pages stay, and mustn't cause a sweep each time. What came in during this one mustn't hide.
  ranges.floor = std::min(resident_file_bytes(), ranges.floor + (max_mapped_bytes / 8));
}

void sweep_until(const std::stop_token& stop) {
  for (; !stop.stop_requested(); std::this_thread::sleep_for(sweep_interval)) sweep_if_due();
}

}  // namespace

void note_jump(std::size_t bytes) {
  constexpr std::size_t max_bytes_a_touch = std::size_t{2} << 20U;
  static constinit thread_local std::size_t since_look = 0;
  since_look += std::min(bytes, max_bytes_a_touch);
  if (since_look < max_mapped_bytes) return;
  since_look = 0;
  sweep_if_due();
}

SweptMapping::SweptMapping(Mapping mapping) : mapping_(std::move(mapping)) {
  if (!mapping_) return;
  const std::scoped_lock lock{swept_ranges().mutex};
  swept_ranges().sizes[data()] = view().size();
}

SweptMapping::~SweptMapping() {
  if (!mapping_) return;
  const std::scoped_lock lock{swept_ranges().mutex};
  swept_ranges().sizes.erase(data());
}

Sweeper::Sweeper() {
  {
    const std::scoped_lock lock{swept_ranges().mutex};
    swept_ranges().floor = resident_file_bytes();
  }
  try {
    thread_ = std::jthread{sweep_until};
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the kernel takes pages back when it needs them.
  }
}

}  // namespace stepwatch
