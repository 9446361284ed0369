// The Trace Event Format, for Perfetto. Each rank is a process, and its first track has the steps and their phases.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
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

class TraceWriter {
 public:
  explicit TraceWriter(const Sink& sink) : sink_(&sink) { sink(R"({"displayTimeUnit":"ms","traceEvents":[)"); }
  void finish() const { (*sink_)("\n]}\n"); }

  void begin_rank(std::int64_t rank, std::string_view host) {
    process_ = rank + 1;  // Perfetto keeps id 0 for the kernel's idle task.
    tracks_.clear();
    describe("process", 0, fmt::format("rank {} ({})", rank, host), rank);
  }

  /// Slices on a track must nest. Those that don't go to further tracks of the same title.
  void add_track(const std::string& title, std::vector<Slice> slices, std::int64_t offset_ns) {
    std::ranges::stable_sort(slices, {},
                             [](const Slice& slice) { return std::pair{slice.time.begin_ns, -slice.time.end_ns}; });
    std::vector<std::vector<std::int64_t>> open_ends;
    for (const Slice& slice : slices) {
      const auto fits = [&slice](std::vector<std::int64_t>& ends) {
        while (!ends.empty() && ends.back() <= slice.time.begin_ns) ends.pop_back();
        return ends.empty() || ends.back() >= slice.time.end_ns;
      };
      const auto lane = static_cast<std::size_t>(std::ranges::find_if(open_ends, fits) - open_ends.begin());
      open_ends.resize(std::max(open_ends.size(), lane + 1));
      open_ends[lane].push_back(slice.time.end_ns);
      const std::int64_t track = track_id(lane == 0 ? title : fmt::format("{} ({})", title, lane + 1));
      write(fmt::format(R"({{"ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{{}}}}})",
                        json_string(slice.name), slice.category, process_, track,
                        microseconds(offset_ns + slice.time.begin_ns),
                        microseconds(slice.time.end_ns - slice.time.begin_ns), slice.arguments));
    }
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
};

std::vector<Slice> step_slices(const analysis::Process& process, analysis::StepRange range) {
  const Timeline& timeline = process.timeline;
  std::vector<Slice> slices;
  const auto add = [&](std::size_t index, const analysis::Step& step, std::string_view remark) {
    const std::uint64_t number = timeline.number(index);
    if (!range.contains(number)) return;
    std::string arguments = fmt::format(R"("step":{})", number);
    if (step.counts.samples.is_known()) arguments += fmt::format(R"(,"samples":{:.0f})", step.counts.samples.or_zero());
    if (step.counts.tokens.is_known()) arguments += fmt::format(R"(,"tokens":{:.0f})", step.counts.tokens.or_zero());
    slices.push_back({.name = fmt::format("step {}{}", number, remark),
                      .category = "step",
                      .time = {.begin_ns = timeline.begin_ns(index), .end_ns = step.end_ns},
                      .arguments = std::move(arguments)});
  };
  for (std::size_t i = 0; i < timeline.steps.size(); ++i)
    add(i, timeline.steps[i], i < process.warmup ? " (warm-up)" : "");
  if (timeline.partial_step) add(timeline.steps.size(), timeline.partial_step->step, " (unfinished)");
  return slices;
}

void add_process(const analysis::Process& process, analysis::StepRange range, std::int64_t offset_ns,
                 TraceWriter& writer) {
  std::map<std::pair<Span::Type, std::uint64_t>, std::vector<Slice>> tracks;
  tracks[{Span::Type::phase, 0}] = step_slices(process, range);
  for (const Span& span : process.timeline.spans) {
    const std::string_view category =
        std::array{"phase", "scope", "scope", "timer"}[static_cast<std::size_t>(span.type)];
    tracks[{span.type, span.stream}].push_back(
        {.name = span.name, .category = category, .time = span.time, .arguments = {}});
  }
  int threads = 0;
  for (auto& [key, slices] : tracks) {
    std::string title = std::array{"steps", "scopes", "thread ", "timers"}[static_cast<std::size_t>(key.first)];
    if (key.first == Span::Type::background) title += std::to_string(++threads);
    writer.add_track(title, std::move(slices), offset_ns);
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
