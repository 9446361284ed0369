#include "cli/output.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

#include "base/file.hpp"
#include "base/text.hpp"
#include "log/directory.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;
using Producer = std::function<void(const output::Sink&)>;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(last_error());
}

void write_stream(std::FILE* stream, const Producer& produce) {
  produce([stream](std::string_view text) { check(std::fwrite(text.data(), 1, text.size(), stream) == text.size()); });
  check(std::fflush(stream) == 0);
}

void write_file(const File& file, const Producer& produce) {
  check(static_cast<bool>(file));
  // On a copy of the descriptor, because fclose() tells of what a network's disk has refused.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream{
      ::fdopen(::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w"), std::fclose};
  check(stream != nullptr);
  write_stream(stream.get(), produce);
  check(std::fclose(stream.release()) == 0);
}

/// Nobody may read the new file who couldn't read the old one.
void copy_permissions(const fs::path& path, const struct stat& old, const File& file) {
  const int descriptor = file.descriptor();
  const bool has_group = ::fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                         ::fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  constexpr const char* acl_name = "system.posix_acl_access";
  std::string acl(XATTR_SIZE_MAX, 0);
  const ssize_t size = ::getxattr(path.c_str(), acl_name, acl.data(), acl.size());
  if (size > 0) {
    check(::fsetxattr(descriptor, acl_name, acl.data(), static_cast<std::size_t>(size), 0) == 0);
  } else {
    ::fremovexattr(descriptor, acl_name);  // The directory's default.
  }
  ::fchmod(descriptor, old.st_mode & (has_group ? 0777U : 0707U));  // If a disk has no modes, there are none to keep.
}

void replace_file(const fs::path& path, const Producer& produce) {
  const fs::path draft = draft_path(path);
  try {
    struct stat old{};
    const bool exists = ::stat(path.c_str(), &old) == 0;
    const File file = File::open(draft, O_WRONLY | O_CREAT | O_EXCL, exists ? 0600 : 0666);
    write_file(file, produce);
    if (exists) copy_permissions(path, old, file);
    fs::rename(draft, path);
  } catch (...) {
    std::remove(draft.c_str());
    throw;
  }
}

}  // namespace

void write_output(const fs::path& path, const Producer& produce) try {
  if (is_stdout(path)) {
    write_stream(stdout, produce);
    return;
  }
  std::error_code ignored;
  const fs::path target = fs::weakly_canonical(path, ignored);
  if (log::is_run_file(target)) {
    throw Error("will not write " + in_quotes(path.native()) +
                ": runs keep their data under such names; choose another");
  }
  // A pipe or a device is written through, and so is /dev/stdout, even if it leads to a file.
  const bool is_special = fs::exists(path) && (!fs::is_regular_file(path) || path.native().starts_with("/dev/std"));
  is_special ? write_file(File::open(path, O_WRONLY | O_CREAT | O_TRUNC), produce)
             : replace_file(target.empty() ? path : target, produce);
} catch (const std::system_error& error) {
  throw Error("cannot write " + (is_stdout(path) ? "the output" : in_quotes(path.native())) + ": " +
              error.code().message());
}

}  // namespace stepwatch::cli
