// A vector for whatever grows with the length of a run. It is contiguous, but may lie in a scratch file. So read it in
// long stretches, and one rank after another: jumping between thousands of them costs a page fault each time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "base/spill_buffer.hpp"

namespace stepwatch {

/// Its functions are those of std::vector, and may throw Error where that may throw std::bad_alloc.
template <typename T>
class SpillVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SpillVector() = default;
  explicit SpillVector(std::size_t size, const T& value = {}) { resize(size, value); }
  SpillVector(std::initializer_list<T> values) { append(values); }
  template <std::input_iterator Iterator>
  SpillVector(const Iterator& first, const Iterator& last) {
    assign(first, last);
  }
  SpillVector(const SpillVector& other) { append(other); }
  SpillVector(SpillVector&& other) noexcept : buffer_(std::move(other.buffer_)), size_(std::exchange(other.size_, 0)) {}
  SpillVector& operator=(SpillVector other) noexcept {
    buffer_ = std::move(other.buffer_);
    size_ = other.size_;
    return *this;
  }
  ~SpillVector() = default;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] T* data() { return static_cast<T*>(buffer_.data()); }
  [[nodiscard]] const T* data() const { return static_cast<const T*>(buffer_.data()); }
  [[nodiscard]] T* begin() { return data(); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] T* end() { return data() + size_; }
  [[nodiscard]] const T* end() const { return data() + size_; }
  // Through a span, which checks the index where the standard library's assertions are on.
  T& operator[](std::size_t i) { return std::span{data(), size_}[i]; }
  const T& operator[](std::size_t i) const { return std::span{data(), size_}[i]; }
  [[nodiscard]] T& front() { return (*this)[0]; }
  [[nodiscard]] const T& front() const { return (*this)[0]; }
  [[nodiscard]] T& back() { return (*this)[size_ - 1]; }
  [[nodiscard]] const T& back() const { return (*this)[size_ - 1]; }

  void reserve(std::size_t size) {
    static_assert(std::is_trivially_copyable_v<T>, "it is moved as bytes");
    if (size * sizeof(T) > buffer_.capacity()) [[unlikely]]
      buffer_.grow(size_ * sizeof(T), size * sizeof(T));
  }
  T& emplace_back() {
    reserve(size_ + 1);
    return *std::construct_at(data() + size_++);
  }
  void push_back(T value) {
    reserve(size_ + 1);
    std::construct_at(data() + size_++, value);
  }
  /// `values` are another vector's.
  void append(std::span<const T> values) {
    reserve(size_ + values.size());
    std::uninitialized_copy(values.begin(), values.end(), end());
    size_ += values.size();
  }
  void assign(std::input_iterator auto first, const std::input_iterator auto& last) {
    for (clear(); first != last; ++first) push_back(*first);
  }
  void resize(std::size_t size, T value = {}) {
    reserve(size);
    if (size > size_) std::uninitialized_fill(end(), data() + size, value);
    size_ = size;
  }

  void pop_back() { --size_; }
  void clear() { size_ = 0; }
  void erase(T* from, T* until) { size_ = static_cast<std::size_t>(std::copy(until, end(), from) - begin()); }
  void erase_if(auto test) { erase(std::remove_if(begin(), end(), test), end()); }
  void shrink_to_fit() { buffer_.shrink(size_ * sizeof(T)); }
  void spill(Spiller& spiller) { spiller.spill(buffer_, size_ * sizeof(T)); }

  friend bool operator==(const SpillVector& one, const SpillVector& other) { return std::ranges::equal(one, other); }

 private:
  SpillBuffer buffer_;
  std::size_t size_ = 0;
};

}  // namespace stepwatch
