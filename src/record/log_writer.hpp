// The open log of this process. One thread appends; another makes it durable, since that can take long.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string_view>

#include "base/file.hpp"

namespace stepwatch::record {

class LogWriter {
 public:
  /// Creates the log, starting with `facts`. Throws Error.
  LogWriter(std::filesystem::path path, std::string_view facts);
  ~LogWriter();
  LogWriter(const LogWriter&) = delete;
  LogWriter& operator=(const LogWriter&) = delete;

  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// On failure it warns and returns false. The next append overwrites any part that was written.
  bool append(std::string_view chunk);

  /// Starts moving what was appended to the disk. If nothing was, it now and then touches the file instead,
  /// so that readers on other hosts can tell a quiet process from a dead one.
  void sync();

 private:
  struct Shared {
    File file;
    std::mutex mutex;
    std::condition_variable wake;
    bool sync_wanted = false;
    bool closed = false;
  };

  static void sync_until_closed(Shared& shared, const std::filesystem::path& path);

  std::filesystem::path path_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::uint64_t size_ = 0;
  std::uint64_t synced_size_ = 0;
  std::int64_t touched_ns_ = 0;
};

}  // namespace stepwatch::record
