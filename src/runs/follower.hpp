// Follows a run of any length at once. Of a long one it shows a preview, until it has read all that came before.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "runs/run_reader.hpp"

namespace stepwatch::runs {

struct PreviewOptions {
  /// Less than this is read whole in about half a second.
  std::uint64_t min_run_bytes = std::uint64_t{16} << 20U;
  /// The least time between two updates.
  std::chrono::seconds interval{1};
};

class Follower {
 public:
  using WallTime = RunReader::WallTime;

  /// Throws Error if `directory` is no run.
  Follower(const std::filesystem::path& directory, const analysis::Options& options,
           const PreviewOptions& preview = {});

  /// Reads on, and returns whether the view is now whole and up to date. Joining a long run takes many calls, each of
  /// about `patience`. Salvages what dead processes left on this host. Throws Error.
  bool update(WallTime now, std::chrono::milliseconds patience);

  [[nodiscard]] const analysis::LiveView& view() const { return shown_.view(); }

 private:
  void update_preview(WallTime now, std::chrono::milliseconds patience);
  bool read_backlog(WallTime now, std::chrono::milliseconds patience);

  RunReader shown_;
  std::unique_ptr<RunReader> backlog_;  ///< It skips nothing, and takes over from a preview.
  std::chrono::seconds preview_interval_;
  WallTime preview_due_ = WallTime::min();
  std::chrono::nanoseconds preview_cost_{};
  bool has_seen_it_run_ = false;
  bool is_catching_up_ = false;  ///< With what was written while the backlog was read.
};

}  // namespace stepwatch::runs
