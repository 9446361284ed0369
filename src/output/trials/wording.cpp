#include "output/trials/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace stepwatch::output {

std::string rejection_text(const trials::Candidate& candidate, const trials::SearchResult& result) {
  using End = trials::Trial::End;
  if (result.keeps(candidate) || &candidate == result.best()) return {};
  if (candidate.end == End::failed) return "failed: " + candidate.reason;
  if (candidate.end == End::refused) return "not made: " + candidate.reason;
  if (candidate.end == End::out_of_time) return "not measured: " + candidate.reason;
  if (candidate.loss.kind == trials::LossComparison::Kind::diverged) return "rejected: the loss diverges";
  if (!candidate.is_sound()) return "rejected: no loss was seen to check it by";
  if (candidate.interval && candidate.interval->high < 1) return "slower";
  const bool is_outdone = result.best() != nullptr && candidate.speedup >= trials::min_speedup &&
                          (candidate.clearly_helps() || trials::are_rivals(candidate.changes, result.best()->changes));
  return is_outdone ? "what is kept does as well" : "no clear gain";
}

std::string loss_text(const trials::LossComparison& loss) {
  using enum trials::LossComparison::Kind;
  switch (loss.kind) {
    case same: return "same";
    case rounded: return fmt::format("within 1e{:.0f}", std::ceil(std::log10(loss.max_difference)));
    case irreproducible: return "within the job's own noise";
    case alike: return "alike on average";
    case diverged: return "diverges";
    case unknown: break;
  }
  return "unknown";
}

std::vector<std::string> try_notes(const TryReport& report) {
  const trials::SearchResult& result = report.result;
  std::vector<std::string> notes;
  if (result.best() != nullptr) {
    notes.push_back(fmt::format("These are the times of steps {} to {}, without checkpoints{}.",
                                report.window.warmup + 1, report.window.steps,
                                report.window.has_evaluation ? "" : " or evaluation"));
  }
  std::vector<std::string> untried(result.untried.size());
  std::ranges::transform(result.untried, untried.begin(), trials::changes_text);
  const std::string left = untried.empty() ? "" : fmt::format(" Not tried: {}.", fmt::join(untried, "; "));
  if (report.was_interrupted) {
    notes.push_back("The trials were interrupted." + left);
  } else if (result.lacked_time) {
    notes.push_back("The budget had no room for more trials, so a larger --budget may show more." + left);
  }
  if (report.verdict != "healthy" && result.best() == nullptr) {
    notes.push_back("The job's verdict is " + report.verdict + ". 'stepwatch run' says what else to change.");
  }
  return notes;
}

}  // namespace stepwatch::output
