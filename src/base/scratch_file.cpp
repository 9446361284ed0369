#include "base/scratch_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "base/text.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch {
namespace {

/// The kernel caches a file in the pieces in which it was written, and a touch maps a whole piece.
constexpr std::size_t scratch_piece_bytes = std::size_t{64} << 10U;
/// A job that is still running may need the same disk. It is left this much, or a twentieth of a small one.
constexpr std::uint64_t spare_disk_bytes = std::uint64_t{1} << 30U;

/// /tmp comes last, because it is often memory.
std::filesystem::path scratch_directory() {
  const char* const chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return ::access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

}  // namespace

bool ScratchFile::is_possible() { return ::access(scratch_directory().c_str(), W_OK) == 0; }

ScratchFile::ScratchFile(std::size_t reach) : directory_(scratch_directory()) {
  const std::filesystem::path path = draft_path(directory_ / "");
  file_ = File::open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  if (!file_) fail(last_error().message());
  ::unlink(path.c_str());
  map(reach);
}

void ScratchFile::map(std::size_t reach) {
  Mapping mapping{::mmap(nullptr, reach, PROT_READ | PROT_WRITE, MAP_SHARED, file_.descriptor(), 0), reach};
  if (!mapping && errno == ENOMEM) throw std::bad_alloc{};
  if (!mapping) fail(last_error().message());
  mapping_ = SweptMapping{std::move(mapping)};
}

void ScratchFile::fail(const std::string& reason) const {
  throw Error("the run is too long for memory, and " + in_quotes(directory_.native()) +
              " can't take the rest: " + reason + "; set TMPDIR to a directory with more room");
}

void ScratchFile::check_room(std::uint64_t bytes) const {
  struct statvfs disk{};
  if (::fstatvfs(file_.descriptor(), &disk) != 0 || disk.f_blocks == 0) return;
  const std::uint64_t spare = std::min<std::uint64_t>(spare_disk_bytes, disk.f_blocks * disk.f_frsize / 20);
  if (bytes + spare > disk.f_bavail * disk.f_frsize) fail("its disk would be full");
}

void ScratchFile::write(std::string_view piece) {
  if (const std::error_code error = file_.write_at(size_, piece)) fail(error.message());
  size_ += piece.size();
}

void ScratchFile::append(std::string_view bytes) {
  check_room(bytes.size());
  for (std::size_t done = 0; done < bytes.size(); done += scratch_piece_bytes) {
    write(bytes.substr(done, scratch_piece_bytes));
  }
}

void ScratchFile::extend_to(std::size_t size) {
  if (size <= size_) return;
  check_room(size - size_);
  const std::string zeros(std::min(size - size_, scratch_piece_bytes), '\0');
  while (size_ < size) write(std::string_view{zeros}.substr(0, size - size_));
}

}  // namespace stepwatch
