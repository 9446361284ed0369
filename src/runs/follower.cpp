#include "runs/follower.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::runs {
namespace {

/// The backlog gets at least this many times as long as the preview takes.
constexpr int backlog_time_ratio = 4;

}  // namespace

Follower::Follower(const std::filesystem::path& directory, const analysis::Options& options,
                   const PreviewOptions& preview)
    : shown_(directory, options, preview.min_run_bytes),
      backlog_(std::make_unique<RunReader>(directory, options)),
      preview_interval_(preview.interval) {}

void Follower::update_preview(WallTime now, std::chrono::milliseconds patience) {
  const auto begin = std::chrono::steady_clock::now();
  const bool is_done = shown_.update(now, patience);
  preview_cost_ += std::chrono::steady_clock::now() - begin;
  if (!is_done) return;
  has_seen_it_run_ = has_seen_it_run_ || !view().has_ended();
  const std::chrono::nanoseconds rest = backlog_time_ratio * std::exchange(preview_cost_, {});
  preview_due_ = now + std::max<std::chrono::nanoseconds>(preview_interval_, rest);
}

/// Returns whether it may take over. Its first pass ends where the logs did when it began, and the view mustn't go
/// back.
bool Follower::read_backlog(WallTime now, std::chrono::milliseconds patience) {
  return backlog_->update(now, patience) && (!has_seen_it_run_ || std::exchange(is_catching_up_, true));
}

bool Follower::update(WallTime now, std::chrono::milliseconds patience) {
  if (!backlog_) return shown_.update(now, patience);
  if (now >= preview_due_ && !is_catching_up_) {
    update_preview(now, patience);
  } else if (read_backlog(now, patience)) {
    shown_ = std::move(*backlog_);
  }
  if (view().is_preview) {
    shown_.set_read_share(is_catching_up_ ? 1 : backlog_->view().read_share);
    return false;
  }
  if (view().state == analysis::LiveView::State::reading) return false;
  backlog_.reset();
  return true;
}

}  // namespace stepwatch::runs
