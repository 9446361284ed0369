#include "record/orphans.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "record/background.hpp"
#include "record/failure.hpp"
#include "record/salvage.hpp"

namespace stepwatch::record {
namespace {

namespace fs = std::filesystem;

// A segment is created, locked and labelled within microseconds. One that isn't after this long never will be.
constexpr std::chrono::minutes time_to_label{1};
constexpr std::chrono::weeks time_out_of_sight{1};
// A run that was renamed or put aside is near its old place. The search must stay quick on a network's disk.
constexpr std::size_t max_entries_searched = 2000;
// A dead mount never answers, and a killed job has left an orphan on it for each of its ranks.
constexpr std::chrono::milliseconds patience_with_disk{1000};
constexpr std::chrono::milliseconds patience_after_stall{100};

struct Orphan {
  fs::path segment;
  std::optional<LogAddress> address;
  std::chrono::seconds age;
};

std::optional<struct stat> status_at(const fs::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? std::optional{status} : std::nullopt;
}

std::uint64_t own_mount_namespace() {
  const auto status = status_at("/proc/self/ns/mnt");
  return status ? status->st_ino : 0;
}

/// The innermost directory above `path` that is still there. Empty if one can't be looked into.
fs::path surviving_parent(fs::path path) {
  while (!status_at(path)) {
    if ((errno != ENOENT && errno != ENOTDIR) || !path.has_relative_path()) return {};
    path = path.parent_path();
  }
  return path;
}

/// Breadth first, and a log's name is unique. Empty if it wasn't found.
fs::path find_moved(const fs::path& name, const fs::path& root) {
  std::size_t entries = 0;
  for (std::deque folders{root}; !folders.empty(); folders.pop_front()) {
    std::error_code error;
    for (fs::directory_iterator entry{folders.front(), error}; !error && entry != end(entry); entry.increment(error)) {
      if (++entries > max_entries_searched) return {};
      std::error_code ignored;
      if (entry->is_symlink(ignored) || !entry->is_directory(ignored)) continue;
      if (status_at(entry->path() / name)) return entry->path() / name;
      folders.push_back(entry->path());
    }
  }
  return {};
}

/// Whether the segment is of no more use. If its log is found, salvage deals with it.
bool settle(const Orphan& orphan) {
  if (!orphan.address) return true;
  const auto& [device, mount_namespace, path] = *orphan.address;
  fs::path log{std::string{path.data(), ::strnlen(path.data(), path.size())}};
  if (!status_at(log)) {
    const auto place = status_at(surviving_parent(log));
    const bool is_in_sight = place && place->st_dev == device && own_mount_namespace() == mount_namespace;
    if (!is_in_sight) return orphan.age > time_out_of_sight;
    log = find_moved(log.filename(), surviving_parent(log.parent_path().parent_path()));
    if (log.empty()) return true;
  }
  static_cast<void>(salvage(orphan.segment, log));
  return false;
}

void clear(const Orphan& orphan) {
  if (settle(orphan)) ::unlink(orphan.segment.c_str());
}

std::optional<Orphan> as_orphan(const fs::path& segment) {
  const File file = File::open(segment, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != ::geteuid()) return {};
  const auto age = std::chrono::duration_cast<std::chrono::seconds>(
      std::chrono::system_clock::now() - std::chrono::system_clock::from_time_t(status.st_mtime));

  const Mapping mapping = Mapping::of(file);
  const auto* header =
      mapping.view().size() < region_alignment ? nullptr : reinterpret_cast<const SegmentHeader*>(mapping.data());
  const bool is_foreign = header != nullptr && header->layout != 0 && header->layout != SegmentHeader::current_layout;
  const bool is_labelled = header != nullptr && !is_foreign && header->has_log_address.load();
  // Before trying the lock, which must not get in the way of a process that is about to take it.
  if (!is_labelled && age < (is_foreign ? time_out_of_sight : time_to_label)) return {};
  if (::flock(file.descriptor(), LOCK_SH | LOCK_NB) != 0) return {};
  return Orphan{.segment = segment, .address = is_labelled ? std::optional{header->log} : std::nullopt, .age = age};
}

/// This touches no disk.
std::vector<Orphan> find_orphans() {
  std::vector<Orphan> orphans;
  std::error_code error;
  for (fs::directory_iterator entry{segment_folder(), error}; !error && entry != end(entry); entry.increment(error)) {
    if (!is_segment_path(entry->path())) continue;
    if (auto orphan = as_orphan(entry->path())) orphans.push_back(std::move(*orphan));
  }
  return orphans;
}

}  // namespace

LogAddress address_of(const fs::path& log) {
  const auto run = status_at(log.parent_path());
  LogAddress address{.device = run ? run->st_dev : 0, .mount_namespace = own_mount_namespace(), .path = {}};
  std::error_code ignored;
  fs::weakly_canonical(log, ignored).native().copy(address.path.data(), address.path.size());
  return address;
}

void clear_orphans() noexcept {
  contain([] {
    auto patience = patience_with_disk;
    for (const Orphan& orphan : find_orphans()) {
      const auto task = std::make_shared<std::packaged_task<void()>>([orphan] { clear(orphan); });
      const std::future<void> done = task->get_future();
      run_in_background("stepwatch-clear", [task] { (*task)(); });
      if (done.wait_for(patience) == std::future_status::timeout) patience = patience_after_stall;
    }
  });
}

void clear_orphans_in_background() noexcept {
  contain([] {
    if (auto found = find_orphans(); !found.empty()) {
      run_in_background("stepwatch-clear", [orphans = std::move(found)] { std::ranges::for_each(orphans, clear); });
    }
  });
}

}  // namespace stepwatch::record
