// Keeps the pages of large mapped files from piling up in the process. They stay in the kernel's cache, or on the disk,
// and come back when they are touched, so pointers into them stay good.
#pragma once

#include <cstddef>
#include <thread>

#include "base/file.hpp"

namespace stepwatch {

/// A shared mapping whose pages a Sweeper may take away.
class SweptMapping {
 public:
  SweptMapping() = default;
  explicit SweptMapping(Mapping mapping);
  SweptMapping(SweptMapping&&) noexcept = default;
  SweptMapping& operator=(SweptMapping&&) noexcept = default;
  ~SweptMapping();

  [[nodiscard]] char* data() const { return mapping_.data(); }
  [[nodiscard]] std::string_view view() const { return mapping_.view(); }

 private:
  Mapping mapping_;
};

/// For each round of a loop that jumps so many bytes through a file. One touch may map megabytes, so such a loop would
/// outrun the Sweeper. This sweeps for it now and then.
void note_jump(std::size_t bytes);

/// While one exists, a thread drops the pages of all swept mappings whenever some tens of megabytes have come in.
class Sweeper {
 public:
  Sweeper();

 private:
  std::jthread thread_;
};

}  // namespace stepwatch
