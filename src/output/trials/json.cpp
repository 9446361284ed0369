#include <algorithm>

#include "compare/noise.hpp"
#include "output/json_values.hpp"
#include "output/report_wording.hpp"
#include "output/trials/wording.hpp"

namespace stepwatch::output {
namespace {

constexpr int trials_schema = 1;

Json interval_json(const trials::Candidate* candidate) {
  if (candidate == nullptr || !candidate->interval) return nullptr;
  return {{"low", candidate->interval->low},
          {"high", candidate->interval->high},
          {"confidence", analysis::comparison_confidence}};
}

Json entry_for(const trials::Change& change, const trials::Candidate& candidate, const trials::SearchResult& result) {
  trials::Changes others = candidate.changes;
  std::erase(others, change);
  const auto applied = std::ranges::find(candidate.applied, change.setting, &analysis::Applied::setting);
  const auto& one_off = candidate.one_off;
  Json entry = change_json(change);
  entry.update({{"with", trials::assignments(others)},
                {"speedup", candidate.is_measured() ? Json(candidate.speedup) : Json()},
                {"interval", interval_json(&candidate)},
                {"runs", candidate.runs},
                {"changes_numerics", candidate.changes_numerics()},
                {"loss", loss_text(candidate.loss)},
                {"one_off_s", one_off ? Json(one_off->seconds) : Json()},
                {"steps_to_earn", one_off ? or_null(one_off->steps_to_earn) : Json()},
                {"kept", result.keeps(candidate)},
                {"reason", or_null(rejection_text(candidate, result))},
                {"edit", applied == candidate.applied.end() ? Json() : Json(edits_text(*applied))}});
  return entry;
}

}  // namespace

std::string json_trials(const TryReport& report) {
  const trials::SearchResult& result = report.result;
  const trials::Candidate* const best = result.best();
  Json out{{"schema", trials_schema},
           {"changes", Json::array()},
           {"speedup", best != nullptr ? best->speedup : 1.0},
           {"interval", interval_json(best)},
           {"apply", trials::assignments(best != nullptr ? best->changes : trials::Changes{})},
           {"untried", Json::array()},
           {"verdict", report.verdict},
           {"trials", report.trials},
           {"steps", report.window.steps},
           {"warmup_steps", report.window.warmup},
           {"wall_s", report.seconds},
           {"notes", try_notes(report)}};
  for (const bool is_kept : {true, false}) {
    for (const trials::Candidate& candidate : result.candidates) {
      if (result.keeps(candidate) != is_kept) continue;
      for (const trials::Change& change : candidate.changes)
        out["changes"].push_back(entry_for(change, candidate, result));
    }
  }
  for (const trials::Changes& changes : result.untried) out["untried"].push_back(trials::changes_text(changes));
  return json_text(out);
}

}  // namespace stepwatch::output
