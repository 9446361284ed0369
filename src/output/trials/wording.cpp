#include "output/trials/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/wording.hpp"

namespace stepwatch::output {
namespace {

constexpr std::size_t max_shown_leftovers = 5;

void add_numerics_notes(const trials::SearchResult& result, std::vector<std::string>& notes) {
  for (const trials::Candidate& candidate : result.candidates) {
    if (!result.keeps(candidate) || !candidate.changes_numerics()) continue;
    const bool may_differ_in_data = candidate.loss.kind == trials::LossComparison::Kind::alike &&
                                    std::ranges::any_of(candidate.changes, [](const trials::Change& change) {
                                      return change.setting.ends_with("_workers");
                                    });
    notes.push_back("With " + trials::changes_text(candidate.changes) +
                    (may_differ_in_data
                         ? ", the job draws other random numbers or gets other samples. Workers have their own "
                           "copy of a dataset, so check one that changes as the job runs."
                         : ", results may not be the same to the bit."));
  }
}

}  // namespace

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
  add_numerics_notes(result, notes);
  if (result.disturbed_trials > 0) {
    notes.push_back("Left out the times of " + count_text(result.disturbed_trials, "trial") +
                    ", far slower than others with the same settings. Had the machine other work?");
  }
  std::vector<std::string> untried(result.untried.size());
  std::ranges::transform(result.untried, untried.begin(), trials::changes_text);
  const std::string rest = untried.empty() ? "" : fmt::format(" Not tried: {}.", fmt::join(untried, "; "));
  if (report.was_interrupted) {
    notes.push_back("The trials were interrupted." + rest);
  } else if (result.lacked_time) {
    notes.push_back("The budget had no room for more trials, so a larger --budget may show more." + rest);
  }
  if (const std::span left{report.leftovers}; !left.empty()) {
    const auto shown = left.first(std::min(left.size(), max_shown_leftovers));
    notes.push_back(
        fmt::format("The job made these as it started, and they are still there: {}{}.", fmt::join(shown, ", "),
                    shown.size() < left.size() ? fmt::format(" and {} more", left.size() - shown.size()) : ""));
  }
  if (report.verdict != "healthy" && result.best() == nullptr) {
    notes.push_back("The job's verdict is " + report.verdict + ". 'stepwatch run' says what else to change.");
  }
  return notes;
}

}  // namespace stepwatch::output
