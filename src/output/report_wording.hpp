// The phrases that the text report, the HTML report and top share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "diagnose/report.hpp"

namespace stepwatch::output {

/// 2 ranks, 150 steps
std::string size_text(const analysis::Report& report);
/// The known rates, most telling first: 502 samples/s.
std::vector<std::string> throughput_texts(const analysis::Rates& rates);

/// With the cause.
std::string headline_text(const analysis::Finding& finding);
/// With the gain.
std::string advice_text(const analysis::Finding& finding);
/// What stands for the headline where there is no finding.
std::string_view healthy_text(bool knows_data);

inline constexpr std::string_view unknown_phase_text = "unknown: counted in other";

}  // namespace stepwatch::output
