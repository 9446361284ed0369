// The phrases that the text report, the HTML report and top share.
#pragma once

#include <string>
#include <string_view>
#include <utility>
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
/// The same of a run that `is_too_short`: its headline, and why.
inline constexpr std::string_view too_short_text = "Too few steps to judge";
std::string why_too_short_text(const analysis::Measured& measured);
/// And for its evidence and its advice. The report must have measured steps. The second is empty without levers.
std::string where_time_goes_text(const analysis::Report& report);
std::string levers_text(const analysis::Report& report);

/// DataLoader(..., num_workers=4)
std::string edit_text(const analysis::Edit& edit);
/// A line for each, which begins with its place.
std::string edits_text(const analysis::Applied& applied);

/// parameters 1.20 GiB, gradients 1.20 GiB. Empty if unknown.
std::string memory_parts_text(const analysis::Report& report);

inline constexpr std::string_view unknown_phase_text = "unknown: counted in other";

/// Labels with their texts. None without a GPU or an MFU.
std::vector<std::pair<std::string_view, std::string>> gpu_lines(const analysis::Report& report);

/// "2 data (zero1) x 4 pipeline, with 8 micro-batches and a bubble of 27%". Empty for plain data parallelism.
std::string layout_text(const analysis::Report& report);
/// "8 calls and 4.00 MiB a step". Empty if unknown.
std::string traffic_text(const analysis::CollectiveTime& collective);

}  // namespace stepwatch::output
