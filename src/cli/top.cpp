#include "output/top/top.hpp"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>
#include <utility>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/full_screen.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "log/directory.hpp"
#include "runs/follower.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

using analysis::LiveView;

/// Updates the view no more often than its cost allows.
class PacedFollower {
 public:
  using Clock = std::chrono::steady_clock;

  PacedFollower(runs::Follower follower, std::chrono::seconds interval)
      : follower_(std::move(follower)), interval_(interval) {}

  [[nodiscard]] const LiveView& view() const { return follower_.view(); }

  /// Returns when to call it again.
  Clock::time_point update() {
    const bool is_joining = view().state == LiveView::State::reading || view().is_preview;
    if (!follower_.update(std::chrono::system_clock::now(), patience)) return Clock::now();
    const std::clock_t cpu = std::clock();
    const std::chrono::duration<double> work{static_cast<double>(cpu - std::exchange(cpu_, cpu)) / CLOCKS_PER_SEC};
    if (is_joining) return Clock::now() + interval_;
    const double share =
        std::clamp(core_share_a_rank * static_cast<double>(view().ranks), min_core_share, max_core_share);
    const auto rest = std::min<Clock::duration>(std::chrono::ceil<Clock::duration>(work / share), longest_rest);
    return Clock::now() + std::max<Clock::duration>(interval_, rest);
  }

 private:
  /// How long keys and signals may have to wait.
  static constexpr std::chrono::milliseconds patience{100};
  /// Up to 8 ranks, well under 2% of a core. A larger job can spare more, and would otherwise hardly be live.
  static constexpr double min_core_share = 0.0125;
  static constexpr double core_share_a_rank = min_core_share / 8;
  static constexpr double max_core_share = 0.1;
  /// Where reading alone takes more than the share, resting only leaves more to read.
  static constexpr std::chrono::seconds longest_rest{10};

  runs::Follower follower_;
  std::chrono::seconds interval_;
  std::clock_t cpu_ = 0;
};

bool is_over(const LiveView& view) { return view.has_ended() && !view.is_preview; }

void show_screen(PacedFollower& follower, const std::filesystem::path& directory) {
  const output::Capabilities capabilities = FullScreen::capabilities();
  const output::TopCaptions captions{.run = directory.native(),
                                     .keys = FullScreen::has_keyboard() ? "q quits" : "Ctrl-C quits"};
  FullScreen screen;
  for (auto due = follower.update();;) {
    screen.draw(output::top_screen(follower.view(), captions, FullScreen::size(), capabilities));
    if (screen.wait_until(due) == FullScreen::Wake::quit) return;
    if (PacedFollower::Clock::now() >= due) due = follower.update();
  }
}

void print_lines(PacedFollower& follower, const std::filesystem::path& directory) {
  const LiveView& view = follower.view();
  for (std::string printed;;) {
    const auto due = follower.update();
    if (view.state == LiveView::State::deleted) {
      throw Error("cannot follow " + in_quotes(directory.native()) + " any further: it was deleted");
    }
    if (std::string line = output::top_line(view); view.state != LiveView::State::reading && line != printed) {
      write_output({}, line);
      printed = std::move(line);
    }
    if (is_over(view)) return;
    std::this_thread::sleep_until(due);
  }
}

}  // namespace

int top_command(std::span<char*> arguments) {
  std::chrono::seconds interval{1};
  analysis::Options options;
  Syntax syntax{.usage = "top [OPTION...] [RUN]",
                .description =
                    "Follows a run, by default the latest in stepwatch-runs/, until you press q.\n"
                    "Into a pipe or a file it prints plain lines instead, until the job ends.",
                .options = {{.name = "interval",
                             .value_name = "SECONDS",
                             .help = "the least time between two updates (default: 1)",
                             .take = [&](auto text) { interval = interval_from(text); }}}};
  add_analysis_options(syntax, options);
  const auto directories = parse(syntax, arguments);
  if (!directories) return 0;
  if (directories->size() > 1)
    throw Error(
        "top follows one directory; 'stepwatch report' reads those of one job together, and 'stepwatch compare' sets "
        "runs side by side");
  const std::filesystem::path directory = directories->empty() ? log::latest_run() : directories->front();

  PacedFollower follower{runs::Follower{directory, options, {.interval = interval}}, interval};
  if (FullScreen::is_possible()) {
    show_screen(follower, directory);
    if (is_over(follower.view())) write_output({}, output::top_line(follower.view()));
  } else {
    print_lines(follower, directory);
  }
  return 0;
}

}  // namespace stepwatch::cli
