// A group of timers: their levels, and their figures across ranks. The C++ and Python `Timers` are faces of it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compat/timers/readings.hpp"
#include "compat/timers/stopwatch.hpp"
#include "stepwatch/timers.hpp"

namespace stepwatch::timing {

/// Also the level of a timer that is given none.
inline constexpr int max_level = 2;

/// Throws Error for any but "max", "minmax" and "all".
LogOption log_option_named(std::string_view name);

/// Every `ranks` may be null, for a single process.
class Group {
 public:
  Group(int level, LogOption option, bool strict);

  /// Whether a new timer of that level would be a valid one that does nothing.
  [[nodiscard]] bool silences(long level) const { return level > level_ && level <= max_level; }

  /// Makes the timer if need be. Null if it is silenced. Throws Error for a level that it can't have.
  std::shared_ptr<Stopwatch> find(std::string_view name, std::optional<int> level);

  /// None if the gather failed.
  std::vector<TimerFigures> figures(const GatherOptions& options, Communicator* ranks);
  /// A single rank's if the gather failed.
  std::optional<std::string> table(const GatherOptions& options, Communicator* ranks);
  /// The table on `rank`, by default the last, and nothing on the others.
  std::optional<std::string> table_for(std::optional<int> rank, const GatherOptions& options, Communicator* ranks);

 private:
  struct Member {
    std::shared_ptr<Stopwatch> stopwatch;
    int level;
    std::size_t position;  ///< In the order of creation.
  };
  struct Gathered {
    std::vector<TimerFigures> rows;
    bool several_ranks = false;
    bool failed = false;
  };

  Gathered gather(const GatherOptions& options, Communicator* ranks);
  Readings read(const std::optional<std::vector<std::string>>& names);
  void reset_asked(const Readings& own, std::span<const Readings> everyones);

  std::map<std::string, Member, std::less<>> members_;
  int level_;
  LogOption option_;
  bool is_strict_;
  bool has_warned_ = false;
};

}  // namespace stepwatch::timing
