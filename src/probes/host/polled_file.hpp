// A kernel's file that is read again and again. Opening and closing one costs more than reading it, so it stays open.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "base/file.hpp"

namespace stepwatch::probes {

class PolledFile {
 public:
  PolledFile() = default;
  explicit PolledFile(std::string path) : path_(std::move(path)) {}

  /// The start of its text, until the next call. Empty if it can't be read.
  std::string_view read();

 private:
  std::string_view read_open_file();

  std::string path_;
  File file_;
  std::array<char, 512> text_{};
};

}  // namespace stepwatch::probes
