// A run whose logs a test writes bit by bit.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "script.hpp"
#include "support.hpp"

namespace stepwatch::test {

class GrowingRun : public testing::Test {
 protected:
  GrowingRun() { write_file(run_ / "run.id", "id\n"); }

  [[nodiscard]] std::filesystem::path log_path(int number) const { return run_ / (std::to_string(number) + ".swlog"); }
  void append(int number, std::string_view bytes) const {
    std::ofstream{log_path(number), std::ios::binary | std::ios::app} << bytes;
  }
  /// Events may only be added to a log, and these come after all that it has.
  void append_events(int number, const Script& later) const {
    append(number, later.bytes().substr(log::file_header_size));
  }

  TemporaryDirectory run_;
};

}  // namespace stepwatch::test
