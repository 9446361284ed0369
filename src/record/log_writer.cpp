#include "record/log_writer.hpp"

#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.hpp"
#include "log/disk_fault.hpp"
#include "log/encoder.hpp"
#include "record/background.hpp"
#include "record/clock.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::record {
namespace {

constexpr std::int64_t touch_interval_ns = 2'000'000'000;

bool was_deleted(const File& file, const std::filesystem::path& path) {
  struct stat status{};
  // Some file systems don't count links.
  return ::fstat(file.descriptor(), &status) == 0 && status.st_nlink == 0 && ::access(path.c_str(), F_OK) != 0;
}

}  // namespace

LogWriter::LogWriter(std::filesystem::path path, std::string_view facts) : path_(std::move(path)) {
  const std::string start = log::file_header() + log::facts_chunk(facts);
  shared_->file = File::open(path_, O_WRONLY | O_CREAT | O_EXCL);
  if (const auto error = shared_->file ? shared_->file.write_at(0, start) : last_error()) {
    if (shared_->file) ::unlink(path_.c_str());
    const std::string failure = "cannot write " + in_quotes(path_.native()) + ": " + error.message();
    if (log::is_disk_fault(error)) throw log::DiskFault(failure);
    throw Error(failure + "; choose another directory");
  }
  size_ = start.size();
  shared_->file.pin();
  run_in_background("stepwatch-sync", [shared = shared_, path = path_] { sync_until_closed(*shared, path); });
}

LogWriter::~LogWriter() {
  const std::scoped_lock lock{shared_->mutex};
  shared_->closed = true;
  shared_->wake.notify_one();
}

bool LogWriter::append(std::string_view chunk) {
  if (const auto error = shared_->file.write_at(size_, chunk)) {
    warn_of_loss("cannot write " + in_quotes(path_.native()) + ": " + error.message() +
                 "; the job goes on, and events are dropped until writing works again");
    return false;
  }
  size_ += chunk.size();
  return true;
}

void LogWriter::sync() {
  if (was_deleted(shared_->file, path_)) {
    warn_of_loss(in_quotes(path_.native()) + " was deleted; the job goes on, and there will be no report");
  }
  const std::int64_t now_ns = monotonic_ns();
  if (std::exchange(synced_size_, size_) != size_) {
    touched_ns_ = now_ns;
    const std::scoped_lock lock{shared_->mutex};
    shared_->sync_wanted = true;
    shared_->wake.notify_one();
  } else if (now_ns - touched_ns_ >= touch_interval_ns) {
    touched_ns_ = now_ns;
    ::futimens(shared_->file.descriptor(), nullptr);
  }
}

void LogWriter::sync_until_closed(Shared& shared, const std::filesystem::path& path) {
  const auto next_request = [&shared] {
    std::unique_lock lock{shared.mutex};
    shared.wake.wait(lock, [&] { return shared.sync_wanted || shared.closed; });
    return std::exchange(shared.sync_wanted, false);
  };
  for (bool first = true; next_request(); first = false) {
    // EINVAL is from a file system that has no such thing.
    if (::fdatasync(shared.file.descriptor()) != 0 && errno != EINVAL) {
      const std::error_code error = last_error();
      warn_of_loss("cannot write " + in_quotes(path.native()) + " to its disk: " + error.message() +
                   "; the job goes on, and part of the log may be lost");
    }
    // Once for the log's name, without which its data is of no use.
    if (first) ::fsync(File::open(path.parent_path(), O_RDONLY | O_DIRECTORY).descriptor());
  }
}

}  // namespace stepwatch::record
