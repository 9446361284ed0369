#include "runs/run_reader.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "log/directory.hpp"
#include "log/encoder.hpp"
#include "runs/log_ends.hpp"
#include "runs/log_file.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::runs {
namespace {

using State = analysis::LiveView::State;
using std::filesystem::path;

/// Analysing the window between two blocks should be a small part of the work.
constexpr std::size_t min_block_bytes = std::size_t{256} * 1024;
/// An event is in the log within half a second, and a shared file system may take as long again to show it.
constexpr std::int64_t max_log_delay_ns = 1'000'000'000;

bool has_ending(const analysis::FollowedLog& followed) {
  return log::ending_of(followed.window.properties()).has_value();
}

}  // namespace

RunReader::RunReader(path directory, const analysis::Options& options, std::optional<std::uint64_t> min_bytes_to_skip)
    : directory_(std::move(directory)), options_(options), min_bytes_to_skip_(min_bytes_to_skip) {
  log::list_logs(directory_);
}

/// Returns whether the run is still there. Another that has taken its place is followed instead.
bool RunReader::list_sources() {
  std::vector<path> logs;
  try {
    logs = log::list_logs(directory_);
  } catch (const Error&) {
    return false;
  }
  if (!sources_.empty() && std::ranges::none_of(logs, [this](const path& log) { return sources_.contains(log); })) {
    if (logs.empty()) return false;
    sources_.clear();
    view_ = {};
  }
  for (const path& log : logs) sources_.try_emplace(log);
  return true;
}

/// Returns whether the view may change.
bool RunReader::begin_pass(WallTime now) {
  since_last_pass_ = now - std::exchange(pass_time_, now);
  if (!list_sources()) {
    view_.state = State::deleted;
    return false;
  }
  std::uint64_t bytes = 0;
  for (auto& entry : sources_) {
    auto& [file, source] = entry;
    if (has_ending(source.log)) continue;
    source.size = std::max(source.seen, current_size(file));
    source.has_grown = source.size > source.seen;
    bytes += source.size;
    unread_.push_back(&entry);
  }
  skips_ = min_bytes_to_skip_ && bytes >= *min_bytes_to_skip_;
  min_bytes_to_skip_.reset();
  return !unread_.empty() || !view_.has_ended();
}

void RunReader::skip_to_end(const path& file, Source& source) const {
  std::optional<LogEnds> ends = read_ends(file, source.size, analysis::log_budget(sources_.size()));
  if (!ends) return;
  source.log.window = std::move(ends->window);
  source.seen = source.size;
  source.offset = source.size - ends->torn_bytes;
}

void RunReader::read_block(const path& file, Source& source) const {
  analysis::LogWindow& window = source.log.window;
  // Twice what was torn, so that a chunk of any size fits in the end.
  const std::uint64_t torn = source.seen - source.offset;
  const auto block = std::max<std::uint64_t>({min_block_bytes, 2 * window.bytes(), 2 * torn});
  const std::uint64_t count = std::min(block, source.size - source.offset);
  std::string bytes = source.offset == 0 ? "" : log::file_header();
  const std::size_t prefix = bytes.size();
  append_bytes(file, source.offset, count, bytes);
  if (bytes.size() - prefix < count) source.size = source.offset + bytes.size() - prefix;
  source.seen = source.offset + bytes.size() - prefix;
  const std::size_t bytes_before = window.bytes();
  const std::size_t unused = add_to_window(file, bytes, window);
  if (bytes.size() >= log::file_header_size) source.offset = source.seen - unused;

  // A backlog passes through the window, which keeps the count of its steps.
  const std::size_t budget = analysis::log_budget(sources_.size());
  const bool is_backlog = source.is_new ? window.bytes() > budget : window.bytes() > std::max(3 * bytes_before, budget);
  if (!is_backlog && source.seen == source.size) return;
  const analysis::Timeline timeline = window.timeline(log::Status::running);
  window.forget_steps(timeline, window.surplus_steps(timeline, budget));
  window.trim(budget);
}

void RunReader::check_liveness(const path& file, Source& source) const {
  analysis::FollowedLog& followed = source.log;
  followed.status = log::Status::running;
  if (has_ending(followed) || (source.has_grown && !source.is_new)) return;
  const Recovery recovery = recover(file, followed.window.properties());
  followed.status = recovery.status;
  if (recovery.tail.empty()) return;
  source.size = std::max(source.seen, current_size(file));
  while (source.seen < source.size) read_block(file, source);
  if (!has_ending(followed)) add_to_window(log::tail_path(file), recovery.tail, followed.window);
}

/// Hosts' clocks can disagree by more than a stall lasts. But events that are new happened since the last pass.
void RunReader::set_clock(Source& source) const {
  const analysis::LogWindow& window = source.log.window;
  const std::int64_t origin_ns = log::unix_origin_ns(window.properties());
  const std::int64_t ours_ns = std::chrono::nanoseconds{pass_time_.time_since_epoch()}.count() - origin_ns;
  source.log.now_ns = ours_ns - source.clock_ahead_ns;
  const std::int64_t latest_ns = window.latest_event_ns();
  if (std::exchange(source.latest_event_ns, latest_ns) == latest_ns || source.is_new) return;
  const std::int64_t oldest_ns = std::max<std::int64_t>(since_last_pass_.count(), 0) + max_log_delay_ns;
  source.log.now_ns = latest_ns + std::clamp<std::int64_t>(source.log.now_ns - latest_ns, 0, oldest_ns);
  source.clock_ahead_ns = ours_ns - source.log.now_ns;
}

void RunReader::refresh_view() {
  std::vector<analysis::FollowedLog*> logs;
  bool has_news = false;
  for (auto& [file, source] : sources_) {
    set_clock(source);
    has_news = std::exchange(source.is_new, false) || has_news;
    logs.push_back(&source.log);
  }
  std::optional<analysis::JobWindow> window{std::in_place, logs, options_};
  if (has_news || !window->is_aligned()) {
    std::move(*window).slide();
    window.emplace(logs, options_);
  }
  view_ = analysis::view_of(*window);
  std::move(*window).slide();
}

bool RunReader::update(WallTime now, std::chrono::milliseconds patience) {
  if (unread_.empty() && !begin_pass(now)) return true;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!unread_.empty()) {
    auto& [file, source] = *unread_.back();
    if (skips_ && source.seen == 0) skip_to_end(file, source);
    if (source.seen < source.size) read_block(file, source);
    if (source.seen == source.size) {
      check_liveness(file, source);
      unread_.pop_back();
    }
    if (!unread_.empty() && std::chrono::steady_clock::now() >= deadline) break;
  }
  if (unread_.empty()) {
    refresh_view();
    return true;
  }
  double seen = 0;
  double size = 1;
  for (const auto& [file, source] : sources_) {
    seen += static_cast<double>(source.seen);
    size += static_cast<double>(source.size);
  }
  view_.read_share = seen / size;
  return false;
}

}  // namespace stepwatch::runs
