#include "runs/log_ends.hpp"

#include <string>

#include "live/thresholds.hpp"
#include "log/encoder.hpp"
#include "runs/log_file.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::runs {
namespace {

namespace threshold = analysis::threshold;

/// By then a process has logged its rank, its GPU and its process groups, and shown what ends its steps.
constexpr std::size_t min_head_steps = 4;
/// The first try at each end takes this part of the budget, and each further one twice as much.
constexpr std::size_t first_try_divisor = 4;
/// Steps of microseconds fill a window of the usual length with more than can be analysed at once.
constexpr std::size_t max_budgets_of_quick_steps = 2;

std::string bytes_at(const std::filesystem::path& file, std::uint64_t offset, std::size_t count) {
  std::string bytes = offset == 0 ? "" : log::file_header();
  append_bytes(file, offset, count, bytes);
  return bytes;
}

bool fills_a_window(const analysis::Timeline& timeline, std::size_t first, std::size_t budgets) {
  const std::size_t end = timeline.steps.size();
  return end - first >= threshold::min_window_steps &&
         (timeline.duration_ns(first, end) >= threshold::min_window_ns || budgets >= max_budgets_of_quick_steps);
}

}  // namespace

std::size_t add_to_window(const std::filesystem::path& file, std::string_view bytes, analysis::LogWindow& window) try {
  return window.add(bytes);
} catch (const Error& error) {
  fail_to_read(file, error.what());
}

std::optional<LogEnds> read_ends(const std::filesystem::path& file, std::uint64_t size, std::size_t budget) {
  const std::size_t max_bytes = budget * threshold::max_budgets_a_window;
  const auto saves_little = [size](std::size_t count) { return 4 * count > size; };

  analysis::LogWindow head;
  for (std::size_t count = budget / first_try_divisor;; count *= 2) {
    if (saves_little(count)) return std::nullopt;
    head = {};
    add_to_window(file, bytes_at(file, 0, count), head);
    const analysis::Timeline timeline = head.timeline(log::Status::running);
    if (timeline.steps.size() < min_head_steps && count < max_bytes) continue;
    head.skip_ahead(timeline);
    break;
  }

  for (std::size_t count = budget / first_try_divisor; !saves_little(count); count *= 2) {
    LogEnds ends{.window = head};
    ends.torn_bytes = add_to_window(file, bytes_at(file, size - count, count), ends.window);
    const analysis::Timeline timeline = ends.window.timeline(log::Status::running);
    const std::size_t first = ends.window.steps_across_skip(timeline);
    if (!fills_a_window(timeline, first, count / budget) && count < max_bytes) continue;
    if (first == timeline.steps.size()) break;
    ends.window.forget_steps(timeline, first);
    return ends;
  }
  return std::nullopt;
}

}  // namespace stepwatch::runs
