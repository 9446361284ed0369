// Records where in its Python code the training thread is.
#pragma once

#include <chrono>
#include <map>
#include <vector>

#include "probes/python/stacks.hpp"

namespace stepwatch::probes {

/// Empty if the thread runs no Python, or its stack was changing.
std::vector<Frame> frames_of(pthread_t thread);

class SiteSampler {
 public:
  void note_loop(std::vector<Frame> frames) { in_loop_ = std::move(frames); }
  /// For a stack from outside every phase.
  void sample(std::span<const Frame> frames, std::chrono::milliseconds weight);

 private:
  std::vector<Frame> in_loop_;
  std::map<log::Site, std::uint64_t> numbers_;
};

}  // namespace stepwatch::probes
