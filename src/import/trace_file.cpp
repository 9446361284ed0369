// zlib is loaded at run time: every system with Python has the library, but not its headers. Its gz functions take an
// opaque handle, so no layout of zlib's is repeated here.
#include "import/trace_file.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <memory>
#include <string>

#include "base/file.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::importer {
namespace {

constexpr unsigned file_block_size = 1U << 16U;

/// Real traces shrink 10 to 40 times, and only endless repetition gets near gzip's limit of 1,032.
constexpr std::uint64_t max_expansion = 500;
constexpr std::uint64_t harmless_bytes = 32 << 20;

struct Zlib {
  static constexpr int system_error = -1;  // Z_ERRNO
  static constexpr int early_end = -5;     // Z_BUF_ERROR

  void* library = ::dlopen("libz.so.1", RTLD_NOW | RTLD_LOCAL);
  void* (*open)(int, const char*) = find<decltype(open)>("gzdopen");
  int (*read)(void*, void*, unsigned) = find<decltype(read)>("gzread");
  const char* (*error)(void*, int*) = find<decltype(error)>("gzerror");
  int (*close)(void*) = find<decltype(close)>("gzclose");

  template <typename Function>
  Function find(const char* name) const {
    return library == nullptr ? nullptr : reinterpret_cast<Function>(::dlsym(library, name));
  }
  [[nodiscard]] bool is_loaded() const {
    return open != nullptr && read != nullptr && error != nullptr && close != nullptr;
  }
};

/// zlib passes on as it is what isn't gzipped.
Trace read_through(const Zlib& zlib, const File& file, const Limits& limits) {
  const std::unique_ptr<void, int (*)(void*)> stream{zlib.open(::dup(file.descriptor()), "rb"), zlib.close};
  if (!stream) throw Error(last_error().message());
  std::string block(file_block_size, '\0');
  const std::uint64_t file_bytes = file.size();  // Zero for a pipe.
  std::uint64_t text_bytes = 0;
  const auto next_block = [&] {
    const int size = zlib.read(stream.get(), block.data(), file_block_size);
    int status = 0;
    zlib.error(stream.get(), &status);
    if (status == Zlib::system_error) throw Error(last_error().message());
    if (status == Zlib::early_end) throw Error("its gzip data is cut short; copy or export it again");
    if (size < 0) throw Error("its gzip data is damaged; copy or export it again");
    text_bytes += static_cast<std::uint64_t>(size);
    if (file_bytes > 0 && text_bytes > harmless_bytes + (max_expansion * file_bytes)) {
      throw Error("it unpacks to over " + std::to_string(max_expansion) +
                  " times its size; if it really is a trace, unpack it with gunzip first");
    }
    return std::string_view{block.data(), static_cast<std::size_t>(size)};
  };
  return parse_trace(next_block, limits);
}

Trace read_plain(const File& file, const Limits& limits) {
  std::string block(file_block_size, '\0');
  const auto next_block = [&] {
    const ssize_t size = ::read(file.descriptor(), block.data(), block.size());
    if (size < 0) throw Error(last_error().message());
    if (block.starts_with("\x1F\x8B")) throw Error("it is gzipped, and libz.so.1 is missing; unpack it with gunzip");
    return std::string_view{block.data(), static_cast<std::size_t>(size)};
  };
  return parse_trace(next_block, limits);
}

}  // namespace

Trace read_trace(const std::filesystem::path& path, const Limits& limits) {
  static const Zlib zlib;
  const File file = File::open(path, O_RDONLY);
  if (!file) throw Error(last_error().message());
  return zlib.is_loaded() ? read_through(zlib, file, limits) : read_plain(file, limits);
}

}  // namespace stepwatch::importer
