#include "runs/load.hpp"

#include <fcntl.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <set>
#include <utility>

#include "base/file.hpp"
#include "base/parallel.hpp"
#include "base/sweeper.hpp"
#include "log/decoder.hpp"
#include "log/directory.hpp"
#include "record/orphans.hpp"
#include "runs/log_file.hpp"
#include "runs/relation.hpp"
#include "runs/thinning.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::runs {
namespace {

namespace fs = std::filesystem;

/// Of each gauge, over all logs. That is 4 MB, and a day and a half of one GPU's readings.
constexpr std::size_t max_readings = 1 << 18;
/// Of each gauge in a log, however many logs there are: enough to see a trend.
constexpr std::size_t min_readings = 256;
/// A log's sites and traces take up to a megabyte.
constexpr std::size_t logs_with_all_sites = 128;
/// Some billion steps. A larger file is more likely something else, and merely searching it takes minutes.
constexpr std::uint64_t max_log_gib = 64;
/// So many logs show how much of the disk the rest will take.
constexpr std::size_t logs_to_judge_by = 32;
/// The disk fetches so many while the cores work on others.
constexpr std::size_t logs_read_ahead = 64;

/// When all else is done, even if that failed: the run that was asked for may be the one that was deleted.
struct OrphanClearer {
  ~OrphanClearer() { record::clear_orphans(); }
};

void read_ahead(const fs::path& path) {
  constexpr off_t first_bytes = 1 << 20;  // In a longer one, the kernel reads ahead by itself.
  ::posix_fadvise(File::open(path, O_RDONLY | O_NONBLOCK).descriptor(), 0, first_bytes, POSIX_FADV_WILLNEED);
}

SweptMapping index_path(const fs::path& path, log::Contents& contents) try {
  const File file = File::open(path, O_RDONLY | O_NONBLOCK);
  if (!file) throw Error(last_error().message());
  if (file.size() > max_log_gib << 30U) {
    throw Error("it is larger than " + std::to_string(max_log_gib) + " GiB, the limit for a log; move it away");
  }
  const bool is_empty = file.size() == 0;
  Mapping mapping = Mapping::of(file);
  if (!mapping && !is_empty && errno == ENOMEM) throw std::bad_alloc{};
  if (!mapping && !is_empty) throw Error(last_error().message());
  SweptMapping swept{std::move(mapping)};
  log::index_file(swept.view(), contents);
  return swept;
} catch (const Error& error) {
  fail_to_read(path, error.what());
}

/// Nothing if the log has neither events nor its first facts.
std::optional<analysis::Timeline> load_log(const fs::path& path, const analysis::SpanOptions& span_options,
                                           bool keeps_all_sites) {
  log::Contents contents;
  SweptMapping bytes = index_path(path, contents);
  const bool lost_first_facts = contents.damaged_bytes > 0 && !contents.properties.contains(log::key::origin_unix_ns);
  if ((contents.properties.empty() || lost_first_facts) && contents.streams.empty()) return std::nullopt;

  const Recovery recovery = recover(path, contents.properties);
  if (recovery.is_alive) {
    contents.torn_bytes = 0;  // The rest is on its way.
  } else if (std::error_code ignored; fs::file_size(path, ignored) != bytes.view().size()) {
    contents = {};
    bytes = index_path(path, contents);
  }
  try {
    if (!recovery.tail.empty() && !log::ending_of(contents.properties)) log::index_file(recovery.tail, contents);
  } catch (const Error& error) {
    fail_to_read(log::tail_path(path), error.what());
  }
  if (!keeps_all_sites) analysis::thin_traces(contents.properties);
  analysis::Timeline timeline = analysis::build_timeline(contents, recovery.status, span_options);
  if (!keeps_all_sites) analysis::thin_sites(timeline);
  return timeline;
}

struct ListedLog {
  fs::path path;
  std::size_t directory = 0;
};

std::vector<ListedLog> distinct_logs(const std::vector<fs::path>& directories) {
  std::vector<ListedLog> logs;
  std::set<fs::path> names;  // A log's name is unique, so one that comes again is a copy.
  for (std::size_t i = 0; i < directories.size(); ++i) {
    for (fs::path& path : log::list_logs(directories[i])) {
      if (names.insert(path.filename()).second) logs.push_back({.path = std::move(path), .directory = i});
    }
  }
  return logs;
}

void spill(analysis::Timeline& timeline, Spiller& spiller) {
  timeline.later_median_ns = analysis::later_median_ns(timeline);
  timeline.for_each_long_vector([&spiller](auto& vector) { vector.spill(spiller); });
}

void shrink(analysis::Timeline& timeline) {
  timeline.for_each_long_vector([](auto& vector) { vector.shrink_to_fit(); });
}

std::vector<std::optional<analysis::Timeline>> load_each(std::span<const ListedLog> logs,
                                                         const analysis::SpanOptions& span_options,
                                                         const Loading& loading) {
  std::vector<std::optional<analysis::Timeline>> loaded(logs.size());
  Spiller spiller;
  std::mutex progress_mutex;
  std::size_t done = 0;
  std::size_t spilled = 0;
  for_each_index(logs.size(), [&](std::size_t i) {
    if (i + logs_read_ahead < logs.size()) read_ahead(logs[i + logs_read_ahead].path);
    const bool keeps_all_sites = i % ((logs.size() / logs_with_all_sites) + 1) == 0;
    std::optional<analysis::Timeline>& timeline = loaded[i] = load_log(logs[i].path, span_options, keeps_all_sites);
    if (timeline && loading.thins_readings) {
      analysis::thin_readings(*timeline, std::max(max_readings / logs.size(), min_readings));
    }
    const bool spills = logs.size() > 1 && Spiller::is_needed();
    if (timeline) spills ? spill(*timeline, spiller) : shrink(*timeline);

    const std::scoped_lock lock{progress_mutex};
    ++done;
    if (spills && ++spilled == logs_to_judge_by) {
      spiller.check_room(static_cast<double>(logs.size() - done) / logs_to_judge_by);
    }
    if (loading.on_progress) loading.on_progress(done, logs.size());
  });
  return loaded;
}

std::vector<RunDirectory> by_directory(std::span<const fs::path> directories, std::span<const ListedLog> logs,
                                       std::span<const std::optional<analysis::Timeline>> loaded) {
  std::vector<RunDirectory> found;
  found.reserve(directories.size());
  for (const fs::path& path : directories) found.push_back({.path = path, .id = log::run_id_of(path), .timelines = {}});
  for (std::size_t i = 0; i < logs.size(); ++i) {
    if (const auto& timeline = loaded[i]) found[logs[i].directory].timelines.push_back(&*timeline);
  }
  return found;
}

}  // namespace

analysis::Job load(std::vector<fs::path> directories, const analysis::Options& options,
                   const analysis::SpanOptions& span_options, const Loading& loading) {
  const OrphanClearer clearer;
  if (directories.empty()) directories.push_back(log::latest_run());
  if (!std::ranges::all_of(directories, log::is_stray_match)) std::erase_if(directories, log::is_stray_match);
  const std::vector<ListedLog> logs = distinct_logs(directories);
  std::vector<std::optional<analysis::Timeline>> loaded = load_each(logs, span_options, loading);
  const Doubt doubt = check_one_run(by_directory(directories, logs, loaded));
  std::vector<analysis::Timeline> timelines;
  timelines.reserve(loaded.size());
  for (auto& timeline : std::exchange(loaded, {})) {
    if (timeline) timelines.push_back(std::move(*timeline));
  }
  const std::size_t unreadable_logs = logs.size() - timelines.size();
  analysis::Job job = analysis::assemble_job(std::move(timelines), options);
  job.unreadable_logs = unreadable_logs;
  job.may_be_several_runs = doubt.may_be_several_runs;
  job.run_ids_differ = doubt.ids_differ;
  for (const fs::path& directory : directories) {
    if (job.inner_run.empty()) job.inner_run = log::inner_run_of(directory);
  }
  if (unreadable_logs > 0 && unreadable_logs == logs.size()) job.status = log::Status::killed;
  return job;
}

}  // namespace stepwatch::runs
