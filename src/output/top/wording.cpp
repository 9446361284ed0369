#include "output/top/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/wording.hpp"
#include "output/report_wording.hpp"

namespace stepwatch::output::top {

std::string_view state_text(const analysis::LiveView& view) {
  using enum analysis::LiveView::State;
  switch (view.state) {
    case reading: return "reading";
    case waiting: return "waiting";
    case deleted: return "deleted";
    case following: break;
  }
  return name_of(view.status);
}

std::string clock_text(double seconds) {
  const std::int64_t whole = std::llround(std::max(seconds, 0.0));
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::vector<std::string> rate_texts(const analysis::LiveView& view, const analysis::Measured& measured) {
  std::vector<std::string> texts = throughput_texts(measured.throughput);
  if (view.mfu) texts.push_back("MFU " + percent_text(*view.mfu));
  texts.push_back(duration_text(measured.step_ms.mean / 1e3) + " a step");
  return texts;
}

std::string stall_text(const analysis::StalledRank& stall) {
  const std::string time = duration_text(std::max(stall.seconds, 0.0));
  const std::string when =
      stall.status == log::Status::running ? time : fmt::format("{} {} ago", name_of(stall.status), time);
  return fmt::format("{} in {}{}", when, name_of(stall.phase),
                     stall.step > 0 ? ", step " + whole_text(stall.step) : "");
}

std::string window_text(const analysis::Measured& measured) {
  return fmt::format("last {}, {}", count_text(std::round(measured.steps), "step"), duration_text(measured.seconds));
}

}  // namespace stepwatch::output::top
