#pragma once

#include <cstddef>
#include <functional>

namespace stepwatch {

/// Calls `work(i)` for each i below `count`, on the cores that the process may use, the caller's among them.
/// After an exception no more are begun, and that of the lowest i is thrown.
void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work);

inline void do_both(const std::function<void()>& one, const std::function<void()>& other) {
  for_each_index(2, [&](std::size_t i) { i == 0 ? one() : other(); });
}

}  // namespace stepwatch
