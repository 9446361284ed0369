#include "output/report_wording.hpp"

#include <fmt/format.h>

#include "base/wording.hpp"

namespace stepwatch::output {

std::string size_text(const analysis::Report& report) {
  const std::string ranks = report.ranks.size() > 1 ? count_text(report.ranks.size(), "rank") + ", " : "";
  return ranks + count_text(report.figures.steps, "step");
}

std::vector<std::string> throughput_texts(const analysis::Rates& rates) {
  std::vector<std::string> texts{rates.samples_per_s ? number_text(*rates.samples_per_s) + " samples/s"
                                                     : number_text(rates.steps_per_s) + " steps/s"};
  if (rates.tokens_per_s) texts.push_back(number_text(*rates.tokens_per_s) + " tokens/s");
  return texts;
}

std::string headline_text(const analysis::Finding& finding) {
  return fmt::format("{} ({})", finding.headline, finding.cause->id);
}

std::string advice_text(const analysis::Finding& finding) {
  return finding.advice + (finding.speedup ? fmt::format(" Expect about {:.1f}x.", *finding.speedup) : "");
}

std::string_view healthy_text(bool knows_data) {
  return knows_data ? "Nothing worth changing (healthy)."
                    : "Nothing found (healthy), but the wait for data is unknown.";
}

}  // namespace stepwatch::output
