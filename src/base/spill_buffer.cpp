#include "base/spill_buffer.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "base/scratch_file.hpp"

namespace stepwatch {
namespace {

/// A buffer that takes less than this part of the budget is worth no file, even once the budget is used up.
constexpr std::size_t small_buffer_divisor = 1024;
/// A file's new bytes are written twice, so it grows by little.
constexpr std::size_t max_file_growth = std::size_t{4} << 20U;
/// A process may have only some 65,000 mappings. So buffers up to the first size share files, which double up to the
/// second.
constexpr std::size_t max_packed_bytes = std::size_t{16} << 20U;
constexpr std::size_t max_shared_file_bytes = std::size_t{256} << 20U;

constinit std::atomic<std::size_t> heap_budget{default_heap_budget};
constinit std::atomic<std::size_t> heap_in_use{0};

/// Without a scratch directory, as in a read-only container, all but the largest runs still open.
bool fits_budget(std::size_t bytes) {
  constexpr std::size_t budgets_without_scratch = 32;
  return bytes <= heap_budget || (bytes <= budgets_without_scratch * heap_budget && !ScratchFile::is_possible());
}

}  // namespace

void set_heap_budget(std::size_t bytes) { heap_budget = bytes; }

SpillBuffer::~SpillBuffer() {
  if (file_ || data_ == nullptr) return;
  heap_in_use -= capacity_;
  std::free(data_);  // NOLINT(*-no-malloc)
}

void SpillBuffer::resize_on_heap(std::size_t capacity) {
  void* const moved = std::realloc(data_, capacity);  // NOLINT(*-no-malloc): it moves large blocks without a copy.
  if (moved == nullptr) throw std::bad_alloc{};
  data_ = moved;
  heap_in_use += capacity - std::exchange(capacity_, capacity);
}

void SpillBuffer::grow(std::size_t used, std::size_t wanted) {
  const std::size_t doubled = std::max(wanted, 2 * capacity_);
  if (!file_ && (doubled <= heap_budget / small_buffer_divisor || fits_budget(heap_in_use + doubled - capacity_))) {
    resize_on_heap(doubled);
    return;
  }
  const std::size_t capacity = std::max(wanted, std::min(doubled, capacity_ + max_file_growth));
  if (file_ && file_->is_open() && file_.use_count() == 1) {
    if (capacity > file_->reach()) file_->map(doubled);
    data_ = file_->data();
    file_->extend_to(capacity);
    capacity_ = capacity;
    return;
  }
  const auto file = std::make_shared<ScratchFile>(doubled);
  file->append({static_cast<const char*>(data_), used});
  file->extend_to(capacity);
  if (capacity_ == 0) file->close();  // Most that begin large stay as they are, and descriptors are few.
  *this = {};
  data_ = file->data();
  capacity_ = capacity;
  file_ = file;
}

void SpillBuffer::shrink(std::size_t used) {
  if (used == 0) {
    *this = {};
  } else if (!file_) {
    resize_on_heap(used);
  } else if (file_.use_count() == 1) {
    file_->close();
  }
}

Spiller::~Spiller() {
  if (file_) file_->close();
}

bool Spiller::is_needed() { return !fits_budget(2 * heap_in_use); }

void Spiller::spill(SpillBuffer& buffer, std::size_t used) {
  if (used == 0 || buffer.file_) buffer.shrink(used);
  if (used == 0) return;
  const std::scoped_lock lock{mutex_};
  spilled_bytes_ += used;
  if (buffer.file_ && used > max_packed_bytes) return;

  constexpr std::size_t alignment = alignof(std::max_align_t);
  if (!file_ || file_->size() + alignment + used > file_->reach()) {
    if (file_) file_->close();
    file_ = std::make_shared<ScratchFile>(
        std::max(std::clamp(spilled_bytes_, max_packed_bytes, max_shared_file_bytes), used));
  }
  file_->extend_to((file_->size() + alignment - 1) / alignment * alignment);
  const std::size_t offset = file_->size();
  file_->append({static_cast<const char*>(buffer.data_), used});
  buffer = {};
  buffer.data_ = file_->data() + offset;
  buffer.capacity_ = used;
  buffer.file_ = file_;
}

void Spiller::check_room(double times) {
  const std::scoped_lock lock{mutex_};
  if (file_) file_->check_room(static_cast<std::uint64_t>(times * static_cast<double>(spilled_bytes_)));
}

}  // namespace stepwatch
