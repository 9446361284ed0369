#include "record/segment.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <new>
#include <utility>

#include "record/environment.hpp"
#include "record/orphans.hpp"

namespace stepwatch::record {
namespace {

constexpr std::string_view file_prefix = "stepwatch-";
constexpr std::string_view file_extension = ".ring";

// DataLoader workers pass their batches through the same memory, and a container may have only 64 MB of it.
constexpr std::uint64_t free_space_divisor = 4;

std::filesystem::path new_segment_path() {
  return segment_folder() / std::string{file_prefix}.append(unique_token()).append(file_extension);
}

/// Allocates for real, because touching a page that a full tmpfs can't supply is a SIGBUS.
std::error_code grow(const File& file, std::uint64_t from, std::uint64_t size) {
  struct statvfs space{};
  if (::fstatvfs(file.descriptor(), &space) == 0 && space.f_blocks > 0 &&
      size > space.f_bavail * space.f_frsize / free_space_divisor) {
    return std::make_error_code(std::errc::no_space_on_device);
  }
  // Growing past `ulimit -f` would send the job a SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && from + size > limit.rlim_cur) {
    return std::make_error_code(std::errc::file_too_large);
  }
  int error = EINTR;
  while (error == EINTR) {
    error = ::posix_fallocate(file.descriptor(), static_cast<off_t>(from), static_cast<off_t>(size));
  }
  return {error, std::generic_category()};
}

Mapping map_touched(std::size_t size, int flags, int descriptor, std::uint64_t offset) {
  return {::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | MAP_POPULATE, descriptor, static_cast<off_t>(offset)),
          size};
}

}  // namespace

void SegmentHeader::publish(const Calibration& calibration) {
  const std::uint64_t next = current_calibration.load() + 1;
  calibrations[next % 2] = calibration;
  current_calibration.store(next);
}

Segment::Segment(const std::filesystem::path& log)
    : path_(new_segment_path()), file_(File::open(path_, O_RDWR | O_CREAT | O_EXCL, 0600)) {
  if (!file_ || ::flock(file_.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    unprotected_reason_ = last_error().message();
  }
  file_.pin();
  header_ = new (add_region(region_alignment)) SegmentHeader;
  header_->log = address_of(log);
  header_->has_log_address.store(true);
  if (!unprotected_reason_.empty()) {
    remove_file();
    path_.clear();
  }
}

Ring& Segment::add_ring(std::uint64_t index, std::uint64_t record_count) {
  Ring& ring = *new (add_region(ring_region_size(record_count))) Ring(index, record_count);
  if (unprotected_reason_.empty()) header_->ring_count.fetch_add(1);
  return ring;
}

void Segment::remove_file() const {
  if (file_) ::unlink(path_.c_str());
}

void Segment::unlock() const { ::flock(file_.descriptor(), LOCK_UN); }

char* Segment::add_region(std::size_t size) {
  Mapping region = unprotected_reason_.empty() ? map_shared(size) : Mapping{};
  if (!region) region = map_touched(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!region) throw std::bad_alloc{};
  ::madvise(region.data(), size, MADV_DONTFORK);  // A child's mapping would hold the lock too.
  return regions_.emplace_back(std::move(region)).data();
}

Mapping Segment::map_shared(std::size_t size) {
  std::error_code error = grow(file_, file_size_, size);
  if (!error) {
    if (Mapping region = map_touched(size, MAP_SHARED, file_.descriptor(), file_size_)) {
      file_size_ += size;
      return region;
    }
    error = last_error();
  }
  unprotected_reason_ = error.message();
  return {};
}

std::filesystem::path segment_folder() {
  const std::string folder = environment("STEPWATCH_SHM_DIR");
  std::error_code ignored;
  return std::filesystem::absolute(folder.empty() ? "/dev/shm" : folder, ignored);
}

bool is_segment_path(const std::filesystem::path& path) {
  return path.filename().native().starts_with(file_prefix) && path.extension() == file_extension;
}

}  // namespace stepwatch::record
