// The phrases that top's screen and its lines share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "live/view.hpp"

namespace stepwatch::output::top {

/// What a preview has in place of a figure or a verdict.
inline constexpr std::string_view pending_text = "pending";

/// running, finished, deleted...
std::string_view state_text(const analysis::LiveView& view);
/// 1:02:03
std::string clock_text(double seconds);
/// The known rates, most telling first: 502 samples/s.
std::vector<std::string> rate_texts(const analysis::LiveView& view, const analysis::Measured& measured);
/// 12.0 s in backward, step 1,204
std::string stall_text(const analysis::StalledRank& stall);
/// last 950 steps, 60.0 s
std::string window_text(const analysis::Measured& measured);

}  // namespace stepwatch::output::top
