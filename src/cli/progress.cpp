#include "cli/progress.hpp"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string_view>
#include <utility>

#include "base/terminal.hpp"
#include "runs/load.hpp"

namespace stepwatch::cli {
namespace {

class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (width_ > 0) std::fprintf(stderr, "\r%*s\r", width_, "");
  }

  void show(std::size_t done, std::size_t total) {
    if (!is_wanted_ || Clock::now() < next_frame_) return;
    next_frame_ = Clock::now() + frame_time;
    const double share = static_cast<double>(done) / static_cast<double>(total);
    const std::string counts = " " + std::to_string(done) + " of " + std::to_string(total) + " logs";
    std::fprintf(stderr, "\rReading %s%s", bar(share, bar_columns).c_str(), counts.c_str());
    width_ = static_cast<int>(std::string_view{"Reading "}.size() + bar_columns + counts.size());
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t bar_columns = 20;
  static constexpr std::chrono::milliseconds frame_time{100};
  static constexpr std::chrono::milliseconds patience{250};  // A quick report shouldn't flicker.

  bool is_wanted_ = ::isatty(STDERR_FILENO) == 1;
  Clock::time_point next_frame_ = Clock::now() + patience;
  int width_ = 0;
};

}  // namespace

analysis::Job load_for_report(std::vector<std::filesystem::path> directories, const analysis::Options& options) {
  ProgressBar bar;
  const auto show = [&bar](std::size_t done, std::size_t total) { bar.show(done, total); };
  return runs::load(std::move(directories), options, {}, {.thins_readings = true, .on_progress = show});
}

}  // namespace stepwatch::cli
