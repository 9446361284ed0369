#include "cli/full_screen.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

#include "base/text.hpp"
#include "cli/output.hpp"
#include "record/environment.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

// The alternate screen, no cursor, and no wrapping, lest a character be wider than we think.
constexpr std::string_view enter_sequence = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view leave_sequence = "\x1b[?7h\x1b[?25h\x1b[?1049l";
constexpr char redraw_key = '\f';  // Ctrl-L

/// By its name: over ssh and in containers the terminal's locale is often not installed.
bool is_utf8_locale() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    std::string locale = record::environment(name);
    if (locale.empty()) continue;
    std::erase(locale, '-');
    return lowercase(locale).find("utf8") != std::string::npos;
  }
  return false;
}

/// For a terminal that may be gone.
void send_if_possible(std::string_view sequence) {
  std::fwrite(sequence.data(), 1, sequence.size(), stdout);
  std::fflush(stdout);
}

}  // namespace

bool FullScreen::is_possible() {
  const std::string type = record::environment("TERM");
  return ::isatty(STDOUT_FILENO) == 1 && !type.empty() && type != "dumb" && type != "unknown";
}

output::Capabilities FullScreen::capabilities() {
  return {.colour = record::environment("NO_COLOR").empty(), .unicode = is_utf8_locale()};
}

bool FullScreen::has_keyboard() { return ::isatty(STDIN_FILENO) == 1; }

output::ScreenSize FullScreen::size() {
  winsize window{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0) return {};
  return {.columns = window.ws_col, .rows = window.ws_row};
}

FullScreen::FullScreen() {
  ::sigemptyset(&signals_);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH}) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) ::sigaddset(&signals_, number);
  }
  signal_queue_ = File{::signalfd(-1, &signals_, SFD_CLOEXEC)};
  if (!signal_queue_) throw Error("cannot watch for signals: " + last_error().message());
  enter();
}

void FullScreen::enter() {
  ::tcdrain(STDOUT_FILENO);  // In the background this stops us, while signals can still end us.
  ::sigprocmask(SIG_BLOCK, &signals_, &former_mask_);
  ::tcgetattr(STDOUT_FILENO, &former_modes_);
  termios modes = former_modes_;
  modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  modes.c_iflag &= ~static_cast<tcflag_t>(IXON);  // Ctrl-S would hold a write up, with signals blocked.
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  ::tcsetattr(STDOUT_FILENO, TCSANOW, &modes);
  send_if_possible(enter_sequence);
  is_entered_ = true;
  shown_.clear();
}

void FullScreen::leave() {
  if (!std::exchange(is_entered_, false)) return;
  send_if_possible(leave_sequence);
  ::tcsetattr(STDOUT_FILENO, TCSANOW, &former_modes_);
  ::sigprocmask(SIG_SETMASK, &former_mask_, nullptr);
}

void FullScreen::draw(std::vector<std::string> lines) {
  std::string out;
  for (std::size_t row = 0; row < lines.size(); ++row) {
    if (row < shown_.size() && shown_[row] == lines[row]) continue;
    out += "\x1b[" + std::to_string(row + 1) + ";1H\x1b[K" + lines[row];
  }
  shown_ = std::move(lines);
  if (!out.empty()) write_output({}, out);
}

FullScreen::Wake FullScreen::take_signal() {
  signalfd_siginfo info{};
  if (::read(signal_queue_.descriptor(), &info, sizeof info) != sizeof info) return Wake::redraw;
  shown_.clear();
  if (const auto number = static_cast<int>(info.ssi_signo); number != SIGWINCH) {
    // It now does what it would have done. After a stop we go on from here, with a terminal that others have used.
    leave();
    std::raise(number);
    enter();
  }
  return Wake::redraw;
}

FullScreen::Wake FullScreen::take_keys() {
  std::array<char, 64> buffer{};
  const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count <= 0) return Wake::quit;  // The terminal is gone.
  const std::string_view keys{buffer.data(), static_cast<std::size_t>(count)};
  if (keys.find(redraw_key) != std::string_view::npos) shown_.clear();
  const bool is_function_key = keys.starts_with('\x1b');  // F2 ends in Q.
  return !is_function_key && keys.find_first_of("qQ") != std::string_view::npos ? Wake::quit : Wake::redraw;
}

FullScreen::Wake FullScreen::wait_until(std::chrono::steady_clock::time_point deadline) {
  std::array<pollfd, 2> sources{{{.fd = signal_queue_.descriptor(), .events = POLLIN, .revents = 0},
                                 {.fd = has_keyboard() ? STDIN_FILENO : -1, .events = POLLIN, .revents = 0}}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  if (::poll(sources.data(), sources.size(), std::max(static_cast<int>(left.count()), 0)) <= 0) return Wake::timeout;
  return sources[0].revents != 0 ? take_signal() : take_keys();
}

}  // namespace stepwatch::cli
