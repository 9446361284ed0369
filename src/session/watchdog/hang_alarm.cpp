#include "session/watchdog/hang_alarm.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/file.hpp"
#include "base/text.hpp"
#include "probes/host/process.hpp"
#include "record/background.hpp"

namespace stepwatch::session {
namespace {

/// Of the ranks that seem stuck by themselves. One speaks for all those that may be waiting.
constexpr int max_stuck_speakers = 3;
constexpr std::size_t max_spoken_frames = 8;

/// In one piece, and without stdio, whose lock the job may hold.
void say(const std::string& text) {
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
}

std::string without_controls(std::string_view text) {
  const std::string quoted = in_quotes(text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string speaker_name(const probes::Placement& placement) {
  const std::string process = "process " + std::to_string(::getpid()) + " on " + without_controls(probes::host_name());
  return placement.world_size > 1 ? "rank " + std::to_string(placement.rank) + " (" + process + ")" : process;
}

/// Ranks that hang together have taken as many steps, give or take one.
bool takes_turn(const std::filesystem::path& run, const probes::Placement& placement, const HangAlert& alert) {
  const std::string name = std::string{log::hang_marker_prefix} + std::to_string(placement.restart) + "-" +
                           std::to_string(alert.steps) + (alert.may_wait ? "-waiting" : "-stuck");
  for (int turn = 0; turn < (alert.may_wait ? 1 : max_stuck_speakers); ++turn) {
    const File marker = File::open(run / (name + std::to_string(turn)), O_WRONLY | O_CREAT | O_EXCL);
    if (marker || errno != EEXIST) return true;
  }
  return false;
}

std::string phase_text(log::Phase phase) {
  return phase == log::Phase::other ? "outside every phase" : "in " + std::string{name_of(phase)};
}

std::string alarm_text(const std::filesystem::path& run, const probes::Placement& placement, const HangAlert& alert) {
  const long tenths = std::lround(10 * alert.since_step.count());
  std::string text = "stepwatch: possible hang: no step has ended for " + std::to_string(tenths / 10) + "." +
                     std::to_string(tenths % 10) + " s; " + speaker_name(placement) + " is " + phase_text(alert.phase) +
                     (alert.gpu.is_behind() ? ", and its GPU stands " + phase_text(alert.gpu.phase) : "") +
                     (alert.may_wait && alert.has_peers ? ", perhaps waiting for other ranks\n" : "\n");
  const std::span frames{alert.stack.frames};
  for (const std::string& frame : frames.last(std::min(frames.size(), max_spoken_frames))) {
    text += "    " + without_controls(frame) + "\n";
  }
  return text + (alert.kills ? "  Killing it, as asked." : "  It is left running.") + " For more: stepwatch report " +
         in_quotes(run.native()) + "\n";
}

}  // namespace

void HangAlarm::raise(HangAlert alert) {
  record::run_in_background("stepwatch-hang",
                            [run = run_, placement = placement_, alert = std::move(alert), has_spoken = has_spoken_] {
                              if (!takes_turn(run, placement, alert)) return;
                              has_spoken->store(true);
                              say(alarm_text(run, placement, alert));
                            });
}

void HangAlarm::clear() {
  if (!has_spoken_->exchange(false)) return;
  record::run_in_background("stepwatch-hang", [placement = placement_] {
    say("stepwatch: the stall is over: " + speaker_name(placement) + " goes on\n");
  });
}

}  // namespace stepwatch::session
