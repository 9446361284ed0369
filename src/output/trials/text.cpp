#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/terminal.hpp"
#include "base/wording.hpp"
#include "log/frame.hpp"
#include "output/report_wording.hpp"
#include "output/trials/wording.hpp"

namespace stepwatch::output {
namespace {

using trials::Candidate;

constexpr std::size_t change_width = 38;

std::string trial_row(std::string_view change, std::string_view speedup, std::string_view rest) {
  return table_line(fmt::format("  {:<{}}{:>8}   {}", change, change_width, speedup, rest));
}

std::string step_text(const trials::Change& change) {
  return fmt::format("{} {} -> {}", change.setting, change.from, change.to);
}

/// `names` are the first cells, of which the first has the figures.
std::string candidate_rows(const std::vector<std::string>& names, const Candidate& candidate,
                           const trials::SearchResult& result) {
  std::string rest = printable(rejection_text(candidate, result));
  if (const auto& interval = candidate.interval; rest.empty() && interval) {
    rest = fmt::format("{:<15}{}", fmt::format("{:.2f} - {:.2f}", interval->low, interval->high),
                       loss_text(candidate.loss));
  }
  std::string out =
      trial_row(names.front(), candidate.is_measured() ? fmt::format("{:.2f}x", candidate.speedup) : "", rest);
  for (std::size_t i = 1; i < names.size(); ++i) out += trial_row("  with " + names[i], "", "");
  if (const auto& cost = candidate.one_off) {
    const std::string earned =
        cost->steps_to_earn ? ", earned back in " + count_text(*cost->steps_to_earn, "step") : "";
    out += trial_row("", "", "costs " + duration_text(cost->seconds) + " once" + earned);
  }
  return out;
}

std::string candidate_table(const trials::SearchResult& result) {
  std::string out = trial_row("change", "speed-up", "95% interval   loss");
  for (const Candidate& candidate : result.candidates) {
    std::vector<std::string> names(candidate.changes.size());
    std::ranges::transform(candidate.changes, names.begin(), step_text);
    out += candidate_rows(names, candidate, result);
  }
  return result.together ? out + candidate_rows({"together"}, *result.together, result) : out;
}

std::string edit_rows(const Candidate& best) {
  std::vector<analysis::Edit> edits;
  for (const analysis::Applied& applied : best.applied) {
    for (const analysis::Edit& edit : applied.edits) {
      const auto same_call = std::ranges::find_if(edits, [&edit](const analysis::Edit& other) {
        return !edit.call.empty() && other.call == edit.call && other.where == edit.where;
      });
      if (same_call == edits.end()) {
        edits.push_back(edit);
      } else {
        same_call->code += ", " + edit.code;
      }
    }
  }
  const auto place = [](const analysis::Edit& edit) {
    const std::string_view where = log::short_where(edit.where);
    return printable(where.substr(0, where.rfind(" in ")));
  };
  std::size_t width = 0;
  for (const analysis::Edit& edit : edits) width = std::max(width, place(edit).size());
  std::string out;
  for (const analysis::Edit& edit : edits) {
    out += fmt::format("  {:<{}}   {}\n", place(edit), width, printable(edit_text(edit)));
  }
  return out;
}

}  // namespace

std::string text_trials(const TryReport& report) {
  const trials::SearchResult& result = report.result;
  std::string out =
      fmt::format("stepwatch try: {} in {}\n\n", count_text(report.trials, "trial"), duration_text(report.seconds));
  if (!result.candidates.empty()) out += candidate_table(result) + "\n";
  if (const Candidate* best = result.best()) {
    out += edit_rows(*best) + fmt::format("  Or, with no edit:  stepwatch run --apply {} -- {}\n",
                                          fmt::join(trials::assignments(best->changes), " --apply "),
                                          printable(report.command));
  } else if (result.candidates.empty() && result.untried.empty()) {
    out += "  Nothing to try: no setting acts on where this job's time goes.\n";
  } else {
    out += "  Nothing is kept: no change was seen to help clearly.\n";
  }
  std::string notes;
  for (const std::string& note : try_notes(report)) notes += labelled("Note", note);
  return notes.empty() ? out : out + "\n" + notes;
}

}  // namespace stepwatch::output
