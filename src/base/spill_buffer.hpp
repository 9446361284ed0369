// Bytes that are on the heap while all such buffers together are small, and in scratch files beyond that.
//
//   a buffer that outgrows the budget      a file of its own, which grows with it
//   finished buffers, given to a Spiller   packed into shared files, to make room for those that are still growing
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

namespace stepwatch {

class ScratchFile;

inline constexpr std::size_t default_heap_budget = std::size_t{96} << 20U;
/// In bytes, for the whole process. Tests lower it.
void set_heap_budget(std::size_t bytes);

/// `used` is how many of its first bytes matter. Whatever may move them throws Error if the disk is full.
class SpillBuffer {
 public:
  SpillBuffer() = default;
  SpillBuffer(SpillBuffer&& other) noexcept { *this = std::move(other); }
  SpillBuffer& operator=(SpillBuffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
    std::swap(file_, other.file_);
    return *this;
  }
  ~SpillBuffer();

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  /// To at least `wanted` bytes, and with room for more unless it was empty.
  void grow(std::size_t used, std::size_t wanted);
  /// For one that is to grow no more.
  void shrink(std::size_t used);

 private:
  friend class Spiller;

  void resize_on_heap(std::size_t capacity);

  void* data_ = nullptr;
  std::size_t capacity_ = 0;
  std::shared_ptr<ScratchFile> file_;
};

/// Moves finished buffers out of memory. Threads may share it, and the buffers may outlive it.
class Spiller {
 public:
  Spiller() = default;
  Spiller(const Spiller&) = delete;
  Spiller& operator=(const Spiller&) = delete;
  ~Spiller();

  /// Whether buffers hold half of the budget.
  [[nodiscard]] static bool is_needed();

  void spill(SpillBuffer& buffer, std::size_t used);
  /// Throws Error unless the disk has room for that many times what has been spilled so far.
  void check_room(double times);

 private:
  std::mutex mutex_;
  std::shared_ptr<ScratchFile> file_;
  std::size_t spilled_bytes_ = 0;
};

}  // namespace stepwatch
