#include "import/import.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/file.hpp"
#include "base/text.hpp"
#include "import/cycle.hpp"
#include "import/names.hpp"
#include "import/trace_file.hpp"
#include "log/directory.hpp"
#include "log/properties.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::importer {
namespace {

namespace fs = std::filesystem;

std::string quoted_path(const fs::path& path) { return in_quotes(path.native()); }

bool is_named(const fs::path& path, const std::string& ending) {
  return path.native().ends_with(ending) || path.native().ends_with(ending + ".gz");
}

/// Where some files are named as the profiler's handler names them, the others are something else.
std::vector<fs::path> traces_in(const fs::path& directory) {
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(directory, fs::directory_options::skip_permission_denied)) {
    const bool is_hidden = entry.path().filename().native().starts_with('.');
    if (is_named(entry.path(), ".json") && !is_hidden && entry.is_regular_file()) files.push_back(entry.path());
  }
  const auto is_other = [](const fs::path& file) { return !is_named(file, ".pt.trace.json"); };
  if (!std::ranges::all_of(files, is_other)) std::erase_if(files, is_other);
  if (files.empty()) {
    throw Error(quoted_path(directory) + " holds no .json or .json.gz file; give the directory of the traces");
  }
  return files;
}

std::set<fs::path> trace_files(std::span<const fs::path> sources) {
  std::set<fs::path> files;
  for (const fs::path& source : sources) {
    std::error_code ignored;
    for (const fs::path& file : fs::is_directory(source, ignored) ? traces_in(source) : std::vector{source}) {
      files.insert(file.lexically_normal());
    }
  }
  return files;
}

/// The traces of one job, by rank.
class TracedJob {
 public:
  void add(const fs::path& file) try {
    const Trace trace = read_trace(file);
    Cycle cycle = cycle_of(trace);
    const std::int64_t rank = trace.rank.value_or(rank_in_name(file.filename().native()).value_or(0));
    check_place(rank, trace.world_size, file);
    RankTraces& traces = ranks_[rank];
    for (const std::int64_t number : cycle.step_numbers) {
      const auto [step, is_new] = traces.files_by_step.try_emplace(number, &file);
      if (is_new) continue;
      throw Error("step " + std::to_string(number) + " of rank " + std::to_string(rank) + " is in " +
                  quoted_path(*step->second) + " too; import one job at a time" +
                  (trace.rank ? "" : ", or put each rank in its file's name, as in rank1.json"));
    }
    traces.cycles.push_back(std::move(cycle));
  } catch (const Error& error) {
    throw Error("cannot import " + quoted_path(file) + ": " + error.what());
  }

  /// By their labels.
  std::map<std::string, std::string> take_logs() {
    std::map<std::string, std::string> logs;
    const std::int64_t world_size = std::max(world_size_, ranks_.rbegin()->first + 1);
    for (auto& [rank, traces] : ranks_) {
      std::ranges::sort(traces.cycles, {}, &Cycle::step_numbers);
      logs["rank" + std::to_string(rank)] = log_of(std::exchange(traces.cycles, {}), rank, world_size);
    }
    return logs;
  }

  /// One rank may stop early. If one skips steps, its totals are of other steps than the rest.
  [[nodiscard]] std::string warning() const {
    const auto& [first_rank, first] = *ranks_.begin();
    for (const auto& [rank, traces] : ranks_) {
      const auto [ours, theirs] = std::ranges::mismatch(
          traces.files_by_step, first.files_by_step, [](const auto& a, const auto& b) { return a.first == b.first; });
      if (ours == traces.files_by_step.end() || theirs == first.files_by_step.end()) continue;
      return "rank " + std::to_string(rank) + " has step " + std::to_string(ours->first) + " where rank " +
             std::to_string(first_rank) + " has step " + std::to_string(theirs->first) +
             "; give the same cycles for every rank";
    }
    return {};
  }

 private:
  struct RankTraces {
    std::vector<Cycle> cycles;
    std::map<std::int64_t, const fs::path*> files_by_step;
  };

  void check_place(std::int64_t rank, std::optional<std::int64_t> world_size, const fs::path& file) {
    if (rank < 0 || rank >= world_size.value_or(log::max_ranks) || world_size.value_or(0) > log::max_ranks) {
      throw Error("it claims to be of rank " + std::to_string(rank) +
                  (world_size ? " of " + std::to_string(*world_size) : "") + ", which can't be");
    }
    if (!world_size) return;
    if (world_size_ > 0 && world_size_ != *world_size) {
      throw Error("it is of a job of " + std::to_string(*world_size) + " rank(s), and " + quoted_path(sized_by_) +
                  " of one of " + std::to_string(world_size_) + "; import one job at a time");
    }
    world_size_ = *world_size;
    sized_by_ = file;
  }

  std::map<std::int64_t, RankTraces> ranks_;
  std::int64_t world_size_ = 0;
  fs::path sized_by_;
};

/// Returns the directory, which is `wanted` unless that is empty.
fs::path write_run(const std::map<std::string, std::string>& logs, const fs::path& wanted) {
  std::error_code ignored;
  const bool existed = fs::exists(wanted, ignored);
  fs::path directory = wanted.empty() ? log::claim_default_directory({}) : wanted;
  if (!wanted.empty()) log::claim_directory(directory, std::array{unique_token()});
  for (const auto& [label, bytes] : logs) {
    const std::error_code error = write_atomically(log::new_log_path(directory, label), bytes);
    if (!error) continue;
    for (const auto& entry : fs::directory_iterator(directory, ignored)) {
      if (log::is_run_file(entry.path())) fs::remove(entry.path(), ignored);
    }
    if (!existed) fs::remove(directory, ignored);
    throw Error("cannot write into " + quoted_path(directory) + ": " + error.message());
  }
  return directory;
}

}  // namespace

Imported import_traces(std::span<const fs::path> sources, const fs::path& directory) {
  // The run is written only once every trace has been read, which is too late to learn this.
  if (std::error_code ignored; fs::exists(directory, ignored) && !fs::is_empty(directory, ignored)) {
    throw Error("cannot import into " + quoted_path(directory) + ": it is not empty; choose another directory");
  }
  const std::set<fs::path> files = trace_files(sources);
  if (files.empty()) throw Error("no trace given; try 'stepwatch import TRACE... --dir DIR'");
  TracedJob job;
  for (const fs::path& file : files) job.add(file);
  return {.directory = write_run(job.take_logs(), directory), .traces = files.size(), .warning = job.warning()};
}

}  // namespace stepwatch::importer
