// Files and mappings that close themselves.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace stepwatch {

/// errno, as a value.
std::error_code last_error();

class File {
 public:
  File() = default;
  /// Takes over a new descriptor, or -1. It never stays at 0, 1 or 2: a job that has closed those may still write to
  /// them, and must find them closed.
  explicit File(int descriptor);
  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), identity_(std::exchange(other.identity_, std::nullopt)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(identity_, other.identity_);
    return *this;
  }
  ~File();

  /// open(2), never inherited by programs that the job runs. On failure the result is false, and errno is set.
  static File open(const std::filesystem::path& path, int flags, unsigned mode = 0666);

  explicit operator bool() const { return descriptor_ >= 0; }
  /// -1 if the file is pinned and the number is no longer its own.
  [[nodiscard]] int descriptor() const;
  /// For a file that stays open inside the job, which may close descriptors wholesale and get their numbers for
  /// files of its own. Each use then checks first.
  void pin() { identity_ = identity(); }
  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] std::error_code write_at(std::uint64_t offset, std::string_view bytes) const;

 private:
  using Identity = std::optional<std::pair<std::uint64_t, std::uint64_t>>;
  [[nodiscard]] Identity identity() const;

  int descriptor_ = -1;
  Identity identity_;
};

class Mapping {
 public:
  Mapping() = default;
  /// Takes over a result of mmap(2). The mapping is false if that failed.
  Mapping(void* address, std::size_t size);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  /// All that the file holds now, read-only.
  static Mapping of(const File& file);

  explicit operator bool() const { return !bytes_.empty(); }
  [[nodiscard]] char* data() const { return bytes_.data(); }
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::span<char> bytes_;
};

/// A small file's text, or nothing if it can't be read.
std::string read_text(const std::filesystem::path& path);

/// A hidden name beside `path`, to write under and then rename.
std::filesystem::path draft_path(const std::filesystem::path& path);

/// Writes the file under another name and renames it, so that a reader sees all of it or none.
[[nodiscard]] std::error_code write_atomically(const std::filesystem::path& path, std::string_view bytes);

/// 64 random bits as hex, from the kernel: the job's own generators stay untouched.
std::string unique_token();

}  // namespace stepwatch
