// Reads a run as it grows, in passes over its logs. Each byte is read once, and no file stays open.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "live/job_window.hpp"
#include "live/view.hpp"

namespace stepwatch::runs {

class RunReader {
 public:
  using WallTime = std::chrono::system_clock::time_point;

  /// If the run already has `min_bytes_to_skip`, the middle of each long log is skipped, and the view is a preview.
  /// Throws Error if `directory` is no run.
  RunReader(std::filesystem::path directory, const analysis::Options& options,
            std::optional<std::uint64_t> min_bytes_to_skip = std::nullopt);

  /// Reads on, and returns whether the view is now up to date. A long pass takes many calls, each of about
  /// `patience`. Salvages what dead processes left on this host. Throws Error.
  bool update(WallTime now, std::chrono::milliseconds patience);

  [[nodiscard]] const analysis::LiveView& view() const { return view_; }
  void set_read_share(double share) { view_.read_share = share; }

 private:
  struct Source {
    analysis::FollowedLog log;
    std::uint64_t offset = 0;  ///< Of the first byte that is in no whole chunk yet.
    std::uint64_t seen = 0;    ///< How much has been read.
    std::uint64_t size = 0;    ///< As this pass began. All logs are read to one moment, however long that takes.
    bool is_new = true;
    bool has_grown = false;
    std::int64_t clock_ahead_ns = 0;  ///< Ours, of the log's.
    std::int64_t latest_event_ns = 0;
  };
  using Sources = std::map<std::filesystem::path, Source>;

  bool begin_pass(WallTime now);
  bool list_sources();
  void skip_to_end(const std::filesystem::path& file, Source& source) const;
  void read_block(const std::filesystem::path& file, Source& source) const;
  void check_liveness(const std::filesystem::path& file, Source& source) const;
  void set_clock(Source& source) const;
  void refresh_view();

  std::filesystem::path directory_;
  analysis::Options options_;
  std::optional<std::uint64_t> min_bytes_to_skip_;  ///< Only for the first pass.
  Sources sources_;
  analysis::LiveView view_;

  std::vector<Sources::value_type*> unread_;  ///< In this pass.
  bool skips_ = false;
  WallTime pass_time_;
  std::chrono::nanoseconds since_last_pass_{};
};

}  // namespace stepwatch::runs
