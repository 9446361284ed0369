// The Trace Event Format, for Perfetto. Each rank is a process, and its first track has the steps and their phases.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "output/export/exports.hpp"

namespace stepwatch::output {
namespace {

using analysis::Span;
using analysis::Timeline;

std::string json_string(std::string_view text) {
  std::string out = "\"";
  for (const char character : valid_utf8(text)) {
    // The short escapes where there are any: Perfetto may show an escape as it is written.
    if (const std::size_t at = std::string_view{"\"\\\n\r\t"}.find(character); at != std::string_view::npos) {
      out += {'\\', R"("\nrt)"[at]};
    } else if (const auto byte = static_cast<unsigned char>(character); byte < ' ') {
      out += fmt::format("\\u{:04x}", byte);
    } else {
      out += character;
    }
  }
  return out + '"';
}

/// Written from integers, so that rounding can't push a slice out of the one that holds it.
std::string microseconds(std::int64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

struct Slice {
  std::string name;
  std::string_view category;
  Interval time;
  std::string arguments;  ///< Members of a JSON object.
};

/// What it takes to sort a slice, of which there may be billions. Steps come before the spans that they hold.
struct SliceKey {
  Span::Type type = Span::Type::phase;
  bool is_span = false;
  std::uint64_t stream = 0;
  Interval time;
  std::size_t index = 0;  ///< Among the timeline's spans or steps.

  [[nodiscard]] auto track() const { return std::pair{type, stream}; }
  [[nodiscard]] auto order() const { return std::tuple{type, stream, time.begin_ns, -time.end_ns, is_span, index}; }
};

class TraceWriter {
 public:
  explicit TraceWriter(const Sink& sink) : sink_(&sink) { sink(R"({"displayTimeUnit":"ms","traceEvents":[)"); }
  void finish() const { (*sink_)("\n]}\n"); }

  void begin_rank(std::int64_t rank, std::string_view host) {
    process_ = rank + 1;  // Perfetto keeps id 0 for the kernel's idle task.
    tracks_.clear();
    describe("process", 0, fmt::format("rank {} ({})", rank, host), rank);
  }

  void begin_track(std::string title) {
    title_ = std::move(title);
    open_ends_.clear();
  }

  /// In the order of their beginnings. Slices on a track must nest, and those that don't go to further tracks of the
  /// same title.
  void add(const Slice& slice, std::int64_t offset_ns) {
    const auto fits = [&slice](std::vector<std::int64_t>& ends) {
      while (!ends.empty() && ends.back() <= slice.time.begin_ns) ends.pop_back();
      return ends.empty() || ends.back() >= slice.time.end_ns;
    };
    const auto lane = static_cast<std::size_t>(std::ranges::find_if(open_ends_, fits) - open_ends_.begin());
    open_ends_.resize(std::max(open_ends_.size(), lane + 1));
    open_ends_[lane].push_back(slice.time.end_ns);
    const std::int64_t track = track_id(lane == 0 ? title_ : fmt::format("{} ({})", title_, lane + 1));
    write(fmt::format(R"({{"ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{{}}}}})",
                      json_string(slice.name), slice.category, process_, track,
                      microseconds(offset_ns + slice.time.begin_ns), microseconds(slice.time.length_ns()),
                      slice.arguments));
  }

 private:
  std::int64_t track_id(const std::string& title) {
    const auto [entry, is_new] = tracks_.try_emplace(title, next_track_);
    if (is_new) describe("thread", next_track_++, title, entry->second);
    return entry->second;
  }

  void describe(std::string_view what, std::int64_t track, std::string_view name, std::int64_t order) {
    const std::string start = fmt::format(R"({{"ph":"M","pid":{},"tid":{},"name":"{}_)", process_, track, what);
    write(fmt::format(R"({}name","args":{{"name":{}}}}})", start, json_string(name)));
    write(fmt::format(R"({}sort_index","args":{{"sort_index":{}}}}})", start, order));
  }

  void write(std::string_view event) {
    (*sink_)(std::exchange(separator_, ",\n"));
    (*sink_)(event);
  }

  const Sink* sink_;
  std::string_view separator_ = "\n";
  std::int64_t process_ = 0;
  std::int64_t next_track_ = std::int64_t{1} << 21U;  // Unique in the file, and no rank's id, as thread ids are.
  std::map<std::string, std::int64_t> tracks_;
  std::string title_;
  std::vector<std::vector<std::int64_t>> open_ends_;  ///< For each track of that title.
};

/// The one after the last is the unfinished one.
const analysis::Step& step_of(const Timeline& timeline, std::size_t index) {
  return timeline.partial_step && index == timeline.steps.size() ? timeline.partial_step->step : timeline.steps[index];
}

SpillVector<SliceKey> sorted_slices(const Timeline& timeline, analysis::StepRange range) {
  SpillVector<SliceKey> keys;
  for (std::size_t i = 0; i < timeline.steps.size() + (timeline.partial_step ? 1 : 0); ++i) {
    if (!range.contains(timeline.number(i))) continue;
    keys.push_back({.time = {.begin_ns = timeline.begin_ns(i), .end_ns = step_of(timeline, i).end_ns}, .index = i});
  }
  for (std::size_t i = 0; const Span& span : timeline.spans) {
    keys.push_back({.type = span.type, .is_span = true, .stream = span.stream, .time = span.time, .index = i++});
  }
  std::ranges::sort(keys, {}, &SliceKey::order);
  return keys;
}

Slice slice_of(const analysis::Process& process, const SliceKey& key) {
  const Timeline& timeline = process.timeline;
  if (key.is_span) {
    return {.name = std::string{timeline.spans[key.index].name},
            .category = std::array{"phase", "scope", "scope", "timer"}[static_cast<std::size_t>(key.type)],
            .time = key.time,
            .arguments = {}};
  }
  const std::uint64_t number = timeline.number(key.index);
  const analysis::Counts& counts = step_of(timeline, key.index).counts;
  std::string name = fmt::format("step {}", number);
  if (key.index < process.warmup) name += " (warm-up)";
  if (key.index == timeline.steps.size()) name += " (unfinished)";
  std::string arguments = fmt::format(R"("step":{})", number);
  if (counts.samples.is_known()) arguments += fmt::format(R"(,"samples":{:.0f})", counts.samples.or_zero());
  if (counts.tokens.is_known()) arguments += fmt::format(R"(,"tokens":{:.0f})", counts.tokens.or_zero());
  return {.name = std::move(name), .category = "step", .time = key.time, .arguments = std::move(arguments)};
}

void add_process(const analysis::Process& process, analysis::StepRange range, std::int64_t offset_ns,
                 TraceWriter& writer) {
  int threads = 0;
  const SliceKey* previous = nullptr;
  for (const SliceKey& key : sorted_slices(process.timeline, range)) {
    if (previous == nullptr || previous->track() != key.track()) {
      std::string title = std::array{"steps", "scopes", "thread ", "timers"}[static_cast<std::size_t>(key.type)];
      if (key.type == Span::Type::background) title += std::to_string(++threads);
      writer.begin_track(std::move(title));
    }
    writer.add(slice_of(process, key), offset_ns);
    previous = &key;
  }
}

}  // namespace

void write_chrome_trace(const ExportSource& source, const Sink& sink) {
  auto zero_ns = std::numeric_limits<std::int64_t>::max();
  for (const analysis::Rank& rank : source.job.ranks) {
    for (const analysis::Process& process : rank.processes)
      zero_ns = std::min(zero_ns, process.timeline.unix_origin_ns());
  }
  TraceWriter writer{sink};
  for (const analysis::Rank& rank : source.job.ranks) {
    writer.begin_rank(rank.id, rank.processes.back().timeline.properties.host);
    for (const analysis::Process& process : rank.processes) {
      add_process(process, source.steps, process.timeline.unix_origin_ns() - zero_ns, writer);
    }
  }
  writer.finish();
}

}  // namespace stepwatch::output
