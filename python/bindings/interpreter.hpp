// The memory of a Python interpreter: this process's, or that of another which runs the same program.
#pragma once

#include <Python.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace stepwatch::python {

class Interpreter {
 public:
  /// Once, with the GIL.
  static void learn_layout();
  /// Nothing if it can't be read, with errno set. One thread at a time may call it.
  static std::optional<Interpreter> of(pid_t process);

  /// What may have been freed is read through a system call, which fails rather than crashes.
  bool copy(void* to, const void* from, std::size_t size) const;

  template <typename Value>
  std::optional<Value> peek(const void* from) const {
    Value value;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): it may be a pointer that is read.
    return from != nullptr && copy(static_cast<void*>(&value), from, sizeof value) ? std::optional{value}
                                                                                   : std::nullopt;
  }

  /// Many at once, with a single call. Nothing if one fails.
  template <typename Value>
  [[nodiscard]] std::optional<std::vector<Value>> peek_each(std::span<const void* const> from) const {
    std::vector<Value> values(from.size());
    return copy_each(values.data(), from, sizeof(Value)) ? std::optional{std::move(values)} : std::nullopt;
  }

  /// Where it has one of Python's static objects.
  [[nodiscard]] const void* address_of(const void* ours) const { return static_cast<const char*>(ours) + shift_; }
  [[nodiscard]] const PyInterpreterState* state() const { return state_; }
  [[nodiscard]] const PyThreadState* newest_thread() const;

 private:
  Interpreter(pid_t process, bool is_own, std::intptr_t shift) : process_(process), is_own_(is_own), shift_(shift) {}
  /// Whether the shift is right.
  bool find_state();
  bool copy_each(void* to, std::span<const void* const> from, std::size_t size) const;

  pid_t process_;
  bool is_own_;
  std::intptr_t shift_;
  const PyInterpreterState* state_ = nullptr;
};

}  // namespace stepwatch::python
