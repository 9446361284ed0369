// Small things that many tests need.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "log/decoder.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::test {

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string pattern = std::filesystem::temp_directory_path() / "stepwatch-test-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
    path_ = std::filesystem::canonical(pattern);
  }
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Makes its folders too.
inline void write_file(const std::filesystem::path& path, std::string_view text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream{path, std::ios::binary} << text;
}

inline std::vector<std::filesystem::path> files_in(const std::filesystem::path& directory) {
  return {std::filesystem::directory_iterator{directory}, {}};
}

/// The message of the Error that `action` throws.
template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

/// Fails the test, by throwing, if there is no value.
template <typename Value>
Value required(const std::optional<Value>& value) {
  if (!value) throw std::logic_error("a value that the test needs is missing");
  return *value;
}

/// For a property test. Longer searches: STEPWATCH_TEST_SEEDS=100000.
inline unsigned test_seeds(unsigned usual) {
  const char* text = std::getenv("STEPWATCH_TEST_SEEDS");
  return static_cast<unsigned>(parse_integer(text == nullptr ? "" : text).value_or(usual));
}

/// One stream after another.
inline std::vector<log::Event> events_in(std::string_view bytes) {
  log::Contents contents;
  log::index_file(bytes, contents);
  std::vector<log::Event> events;
  for (const auto& [id, stream] : contents.streams) {
    log::for_each_event(stream, [&events](const log::Event& event) { events.push_back(event); });
  }
  return events;
}

}  // namespace stepwatch::test
