// A file without a name, for what doesn't fit in memory. It is gone when the process is, however that ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/sweeper.hpp"

namespace stepwatch {

/// Its bytes are mapped. Whatever adds some throws Error if the disk has no room, so that using them never fails.
class ScratchFile {
 public:
  /// Whether there is a directory for them that may be written to.
  [[nodiscard]] static bool is_possible();

  /// Empty, with addresses for `reach` bytes. It may grow no further than those.
  explicit ScratchFile(std::size_t reach);

  /// Moves it to other addresses, for that many bytes.
  void map(std::size_t reach);

  void append(std::string_view bytes);
  /// With zeros.
  void extend_to(std::size_t size);
  /// Throws Error unless that many more bytes would fit.
  void check_room(std::uint64_t bytes) const;
  /// Gives up the descriptor. The bytes stay in use, but none can be added.
  void close() { file_ = {}; }

  [[nodiscard]] bool is_open() const { return static_cast<bool>(file_); }
  [[nodiscard]] char* data() const { return mapping_.data(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t reach() const { return mapping_.view().size(); }

 private:
  void write(std::string_view piece);
  [[noreturn]] void fail(const std::string& reason) const;

  std::filesystem::path directory_;
  File file_;
  SweptMapping mapping_;
  std::size_t size_ = 0;
};

}  // namespace stepwatch
