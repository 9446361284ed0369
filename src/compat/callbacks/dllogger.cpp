#include "compat/callbacks/dllogger.hpp"

#include <fmt/format.h>

#include <array>
#include <ctime>

namespace stepwatch::callbacks {
namespace {

/// As Python prints a datetime, but for its zone. `split` is gmtime_r or localtime_r.
std::string python_datetime(WallTime time, std::tm* (*split)(const std::time_t*, std::tm*)) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = whole.time_since_epoch().count();
  std::tm parts{};
  split(&seconds, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", &parts);
  return time == whole ? text.data() : fmt::format("{}.{:06}", text.data(), (time - whole).count());
}

std::string python_seconds(std::chrono::microseconds time) {
  return python_float(std::chrono::duration<double>{time}.count());
}

}  // namespace

std::string dllogger_file_line(const Metrics& metrics, WallTime now, WallTime start) {
  std::string data;
  for (const auto& [tag, value] : metrics) {
    data += fmt::format(R"({}"{}": {})", data.empty() ? "" : ", ", tag, python_float(value));
  }
  return fmt::format(
      R"(DLLL {{"timestamp": "{}", "datetime": "{}+00:00", "elapsedtime": "{}", "type": "LOG", "step": [], )"
      R"("data": {{{}}}}})",
      python_seconds(now.time_since_epoch()), python_datetime(now, ::gmtime_r), python_seconds(now - start), data);
}

std::string dllogger_stdout_line(const Metrics& metrics, WallTime now) {
  std::string line = fmt::format("DLL {} - ()", python_datetime(now, ::localtime_r));
  // The last space stands before a unit, and these have none.
  for (const auto& [tag, value] : metrics) line += fmt::format(" {} : {} ", tag, python_float(value));
  return line;
}

}  // namespace stepwatch::callbacks
