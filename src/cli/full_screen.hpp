// A terminal that is ours for a while, and is then left as it was found.
#pragma once

#include <termios.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "output/top/top.hpp"

namespace stepwatch::cli {

class FullScreen {
 public:
  enum class Wake : std::uint8_t { timeout, redraw, quit };

  /// Whether stdout is a terminal that can move its cursor.
  static bool is_possible();
  /// By NO_COLOR and the locale.
  static output::Capabilities capabilities();
  static bool has_keyboard();
  static output::ScreenSize size();

  /// Throws Error.
  FullScreen();
  ~FullScreen() { leave(); }
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;

  /// Sends the lines that have changed. Throws Error.
  void draw(std::vector<std::string> lines);

  /// Signals take effect only in here, and only after the terminal has been restored.
  Wake wait_until(std::chrono::steady_clock::time_point deadline);

 private:
  void enter();
  void leave();
  Wake take_signal();
  Wake take_keys();

  sigset_t signals_{};
  sigset_t former_mask_{};
  termios former_modes_{};
  File signal_queue_;
  bool is_entered_ = false;
  std::vector<std::string> shown_;
};

}  // namespace stepwatch::cli
