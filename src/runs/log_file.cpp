#include "runs/log_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/file.hpp"
#include "base/text.hpp"
#include "log/directory.hpp"
#include "record/salvage.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::runs {
namespace {

namespace fs = std::filesystem;

/// A live process touches its log every two seconds. The rest is for attribute caches and clocks that differ.
constexpr std::chrono::seconds max_silence{30};
/// Far more than a process's rings hold. A larger file is no tail, and mustn't fill the memory.
constexpr std::uint64_t max_tail_bytes = std::uint64_t{1} << 30U;

/// False if it has been deleted. Opening, unlike stat, makes NFS ask for the current size.
File open_if_present(const fs::path& file) {
  File opened = File::open(file, O_RDONLY | O_NONBLOCK);
  if (!opened && errno != ENOENT && errno != ESTALE) fail_to_read(file, last_error().message());
  return opened;
}

bool is_fresh(const fs::path& file) {
  std::error_code error;
  const fs::file_time_type written = fs::last_write_time(file, error);
  return !error && fs::file_time_type::clock::now() - written < max_silence;
}

}  // namespace

void fail_to_read(const fs::path& file, const std::string& reason) {
  throw Error("cannot read " + in_quotes(file.native()) + ": " + reason);
}

std::uint64_t current_size(const fs::path& file) {
  const File opened = open_if_present(file);
  return opened ? opened.size() : 0;
}

void append_bytes(const fs::path& file, std::uint64_t offset, std::size_t count, std::string& bytes) {
  const File opened = open_if_present(file);
  if (!opened) return;
  const std::size_t begin = bytes.size();
  bytes.resize(begin + count);
  const ssize_t got = ::pread(opened.descriptor(), &bytes[begin], count, static_cast<off_t>(offset));
  if (got < 0 && errno != ESTALE) fail_to_read(file, last_error().message());
  bytes.resize(begin + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
}

Recovery recover(const fs::path& file, const log::Properties& properties) {
  using Owner = record::Salvage::Owner;
  auto [owner, tail] = record::salvage(log::text_of(properties, log::key::ring), file);
  if (owner == Owner::alive) return {.is_alive = true, .tail = {}};
  const fs::path saved = log::tail_path(file);
  if (tail.empty() && !log::ending_of(properties)) {
    if (const auto size = std::min(current_size(saved), max_tail_bytes)) append_bytes(saved, 0, size, tail);
  }
  // Only a dead process's tail is saved.
  const bool runs_elsewhere = owner == Owner::unknown && is_fresh(file) && !open_if_present(saved);
  return {.status = runs_elsewhere ? log::Status::running : log::Status::killed, .tail = std::move(tail)};
}

}  // namespace stepwatch::runs
