// The latest steps of a log that keeps growing, in bounded memory.
//
//   forgotten            | lead-in |   the window's steps   | under way
//   only in `earlier()`  |     chunks that are kept, and analysed anew each time
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "timeline/resumption.hpp"

namespace stepwatch::analysis {

/// What is remembered of the steps before the window.
struct EarlierSteps {
  std::size_t steps = 0;
  Counts counts;
  std::optional<std::int64_t> begin_ns;
  std::uint64_t dropped_events = 0;
};

/// What the training thread was last seen doing.
struct LastPhase {
  log::Phase phase = log::Phase::other;
  std::int64_t since_ns = 0;
};

class LogWindow {
 public:
  /// Takes a file header and the chunks that come next. Returns how many bytes at the end were no whole chunk.
  /// Throws Error if they are no log.
  std::size_t add(std::string_view bytes);

  /// The window's steps, under their true numbers. `status` stands in for an ending.
  Timeline timeline(log::Status status);

  /// How many leading steps of the latest timeline may go. `budget` is in bytes, and bounds the work of analysing.
  [[nodiscard]] std::size_t surplus_steps(const Timeline& timeline, std::size_t budget) const;
  /// Moves the window past that many leading steps of the latest timeline.
  void forget_steps(const Timeline& timeline, std::size_t count);
  /// Gives up chunks even of the window's steps, if they are far beyond the budget.
  void trim(std::size_t budget);

  /// Forgets all events, because the next bytes come from much later in the log. Takes the latest timeline.
  void skip_ahead(const Timeline& timeline);
  /// The leading steps of the first timeline after that, which lack some of their events.
  [[nodiscard]] std::size_t steps_across_skip(const Timeline& timeline) const;
  /// If so, `earlier()` and the steps' numbers fall short, and facts may be missing.
  [[nodiscard]] bool has_skipped() const { return has_skipped_; }

  /// The leading steps that have lost chunks to `trim`. They count, but their phases are unknown.
  [[nodiscard]] std::size_t trimmed_steps(const Timeline& timeline) const;
  [[nodiscard]] LastPhase last_phase() const;
  [[nodiscard]] std::int64_t latest_event_ns() const;
  [[nodiscard]] const EarlierSteps& earlier() const { return earlier_; }
  [[nodiscard]] const log::Properties& properties() const { return facts_.properties; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  struct Chunks {
    std::deque<std::string> payloads;
    std::size_t bytes = 0;
    std::int64_t dropped_until_ns = 0;
  };

  void drop_first_chunk(std::uint64_t stream, Chunks& chunks);

  log::Contents facts_;  ///< Its streams are filled only while they are in use.
  std::map<std::uint64_t, Chunks> streams_;
  std::size_t bytes_ = 0;

  Resumption resumption_;
  EarlierSteps earlier_;
  std::optional<std::uint64_t> first_number_;
  std::optional<LoaderSettings> loader_;  ///< Logged only as a pass begins, which may be hours ago.
  bool has_skipped_ = false;

  // Of the latest timeline.
  std::uint64_t training_stream_ = 0;
  bool has_explicit_steps_ = false;
  bool has_given_numbers_ = false;
  std::size_t steps_in_all_ = 0;
  std::size_t trimmed_since_step_ = 0;  ///< In bytes.
};

}  // namespace stepwatch::analysis
