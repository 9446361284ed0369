#include "base/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>

#include "base/text.hpp"

namespace stepwatch {

std::error_code last_error() { return {errno, std::generic_category()}; }

File::File(int descriptor) : descriptor_(descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return;
  descriptor_ = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(descriptor);
}

File::~File() {
  if (const int own = descriptor(); own >= 0) ::close(own);
}

File::Identity File::identity() const {
  struct stat status{};
  return ::fstat(descriptor_, &status) == 0 ? Identity{{status.st_dev, status.st_ino}} : std::nullopt;
}

int File::descriptor() const { return descriptor_ < 0 || (identity_ && identity() != identity_) ? -1 : descriptor_; }

File File::open(const std::filesystem::path& path, int flags, unsigned mode) {
  return File{::open(path.c_str(), flags | O_CLOEXEC, mode)};
}

std::uint64_t File::size() const {
  struct stat status{};
  return ::fstat(descriptor_, &status) == 0 ? static_cast<std::uint64_t>(status.st_size) : 0;
}

std::error_code File::write_at(std::uint64_t offset, std::string_view bytes) const {
  // Writing past `ulimit -f` would send the process a SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes.size() > limit.rlim_cur) {
    return std::make_error_code(std::errc::file_too_large);
  }
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return last_error();
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::uint64_t>(written);
  }
  return {};
}

Mapping::Mapping(void* address, std::size_t size) {
  if (address != MAP_FAILED) bytes_ = {static_cast<char*>(address), size};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

Mapping Mapping::of(const File& file) {
  const std::size_t size = file.size();
  return {::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0), size};
}

std::string read_text(const std::filesystem::path& path) {
  const File file = File::open(path, O_RDONLY);
  std::string text;
  std::array<char, 1024> block{};
  for (ssize_t count = 0; file && (count = ::read(file.descriptor(), block.data(), block.size())) > 0;) {
    text.append(block.data(), static_cast<std::size_t>(count));
  }
  return text;
}

std::filesystem::path draft_path(const std::filesystem::path& path) {
  return path.parent_path() / ("." + unique_token() + ".tmp");
}

std::error_code write_atomically(const std::filesystem::path& path, std::string_view bytes) {
  const std::filesystem::path draft = draft_path(path);
  const File file = File::open(draft, O_WRONLY | O_CREAT | O_EXCL);
  if (!file) return last_error();
  std::error_code error = file.write_at(0, bytes);
  if (!error) std::filesystem::rename(draft, path, error);
  if (error) ::unlink(draft.c_str());
  return error;
}

std::string unique_token() {
  std::uint64_t bits = 0;
  if (::getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits) {
    bits = static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count()) ^
           (static_cast<std::uint64_t>(::getpid()) << 40U);
  }
  std::string token;
  for (unsigned shift = 0; shift < 64; shift += 4) token += hex_digits[(bits >> shift) & 0xFU];
  return token;
}

}  // namespace stepwatch
