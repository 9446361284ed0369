#include "compat/timers/group.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/text.hpp"
#include "compat/timers/wording.hpp"
#include "record/failure.hpp"

namespace stepwatch::timing {
namespace {

void check_level(int level) {
  if (level <= max_level) return;
  throw Error("log_level must be at most " + std::to_string(max_level) + ", not " + std::to_string(level));
}

std::vector<Readings> exchange_readings(const Readings& own, Communicator& ranks) {
  const std::vector<std::string> parts = ranks.all_gather(encode_readings(own));
  if (std::cmp_not_equal(parts.size(), ranks.size())) throw Error("not every rank answered");
  std::vector<Readings> everyones(parts.size());
  std::ranges::transform(parts, everyones.begin(), decode_readings);
  return everyones;
}

}  // namespace

LogOption log_option_named(std::string_view name) {
  if (name == "max") return LogOption::max;
  if (name == "minmax") return LogOption::minmax;
  if (name == "all") return LogOption::all;
  throw Error("log_option must be 'max', 'minmax' or 'all', not " + in_quotes(name));
}

Group::Group(int level, LogOption option, bool strict) : level_(level), option_(option), is_strict_(strict) {
  check_level(level);
}

std::shared_ptr<Stopwatch> Group::find(std::string_view name, std::optional<int> level) {
  if (const auto known = members_.find(name); known != members_.end()) {
    const Member& member = known->second;
    if (!level || *level == member.level) return member.stopwatch;
    throw Error("timer " + in_quotes(name) + " has log_level " + std::to_string(member.level) + ", not " +
                std::to_string(*level) + "; give the same level, or none");
  }
  const int new_level = level.value_or(max_level);
  check_level(new_level);
  if (silences(new_level)) return nullptr;
  auto stopwatch = std::make_shared<Stopwatch>(name, is_strict_);
  members_.emplace(name, Member{.stopwatch = stopwatch, .level = new_level, .position = members_.size()});
  return stopwatch;
}

/// All of them, since another rank may ask for what this one doesn't.
Readings Group::read(const std::optional<std::vector<std::string>>& names) {
  Readings readings(members_.size());
  for (const auto& [name, member] : members_) {
    readings[member.position] = {.name = name, .elapsed = member.stopwatch->elapsed(false), .is_asked = !names};
  }
  if (!names) return readings;
  for (const std::string& name : *names) {
    if (const auto known = members_.find(name); known != members_.end()) {
      readings[known->second.position].is_asked = true;
    } else {
      readings.push_back({.name = name, .is_asked = true});
    }
  }
  return readings;
}

/// A timer in any rank's table starts afresh on every rank, so that its next figures cover the same time.
void Group::reset_asked(const Readings& own, std::span<const Readings> everyones) {
  std::unordered_set<std::string_view> asked;
  for (const Readings& readings : everyones) {
    for (const Reading& reading : readings) {
      if (reading.is_asked) asked.insert(reading.name);
    }
  }
  for (const Reading& reading : own) {
    const auto known = members_.find(reading.name);
    if (known != members_.end() && asked.contains(reading.name)) known->second.stopwatch->deduct(reading.elapsed);
  }
}

Group::Gathered Group::gather(const GatherOptions& options, Communicator* ranks) {
  if (!(options.normalizer > 0)) throw Error("normalizer must be above 0, not " + shortest(options.normalizer));
  bool failed = false;
  const auto across_ranks = [&](const auto& action) {
    try {
      if (!failed && ranks != nullptr && ranks->size() > 1) action();
    } catch (const std::exception& error) {
      failed = true;
      if (std::exchange(has_warned_, true)) return;
      record::print_warning(
          std::string{"cannot gather the ranks' timers, so tables show this rank alone and nothing is written: "} +
          error.what());
    }
  };

  if (options.barrier) across_ranks([&] { ranks->barrier(); });
  const Readings own = read(options.names);
  std::vector<Readings> everyones{own};
  across_ranks([&] { everyones = exchange_readings(own, *ranks); });
  if (options.reset) reset_asked(own, everyones);

  std::vector<TimerFigures> rows = merge_readings(everyones, options.names);
  for (TimerFigures& row : rows) {
    for (auto& [rank, time] : row.by_rank) time /= options.normalizer;
  }
  return {.rows = std::move(rows), .several_ranks = everyones.size() > 1, .failed = failed};
}

std::vector<TimerFigures> Group::figures(const GatherOptions& options, Communicator* ranks) {
  Gathered gathered = gather(options, ranks);
  if (gathered.failed) return {};
  return std::move(gathered.rows);
}

std::optional<std::string> Group::table(const GatherOptions& options, Communicator* ranks) {
  const Gathered gathered = gather(options, ranks);
  // The heading of `all` speaks of ranks even where there is one.
  return format_table(gathered.rows, gathered.failed ? LogOption::max : option_, gathered.several_ranks);
}

std::optional<std::string> Group::table_for(std::optional<int> rank, const GatherOptions& options,
                                            Communicator* ranks) {
  const int size = ranks == nullptr ? 1 : ranks->size();
  const int own_rank = ranks == nullptr ? 0 : ranks->rank();
  std::optional<std::string> text = table(options, ranks);
  if (own_rank != rank.value_or(size - 1)) text.reset();
  return text;
}

}  // namespace stepwatch::timing
