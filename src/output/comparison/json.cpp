#include "output/comparison/comparison.hpp"
#include "output/json_values.hpp"

namespace stepwatch::output {
namespace {

constexpr int comparison_schema = 1;

const char* verdict_name(analysis::Comparison::Verdict verdict) {
  using Verdict = analysis::Comparison::Verdict;
  switch (verdict) {
    case Verdict::slower: return "slower";
    case Verdict::faster: return "faster";
    case Verdict::no_clear_change: return "no_clear_change";
    case Verdict::too_short: break;
  }
  return "too_short";
}

const char* result_name(analysis::Gate::Result result) {
  if (result == analysis::Gate::Result::inconclusive) return "inconclusive";
  return result == analysis::Gate::Result::failed ? "failed" : "passed";
}

Json side_json(const analysis::ComparedSide& side, analysis::WorkUnit unit) {
  Json out{{"ms", 1e3 * side.seconds}};
  for (const analysis::ComparedRun& run : side.runs) {
    out["runs"].push_back({{"path", run.name},
                           {"status", name_of(run.status)},
                           {"verdict", run.verdict},
                           {"steps", run.steps},
                           {"ms", 1e3 * run.cost(unit).seconds}});
  }
  return out;
}

}  // namespace

std::string json_comparison(const analysis::Comparison& comparison) {
  Json out{{"schema", comparison_schema},
           {"verdict", verdict_name(comparison.verdict())},
           {"unit", name_of(comparison.unit)},
           {"change", comparison.change},
           {"speedup", comparison.speedup()},
           {"interval", nullptr},
           {"gate", nullptr},
           {"phases", Json::object()},
           {"lines", Json::array()},
           {"setup", Json::object()},
           {"base", side_json(comparison.before, comparison.unit)},
           {"new", side_json(comparison.after, comparison.unit)},
           {"notes", comparison.notes},
           {"unknown", Json::object()}};
  if (const auto& interval = comparison.interval) {
    out["interval"] = {{"low", interval->low},
                       {"high", interval->high},
                       {"confidence", analysis::comparison_confidence},
                       {"between_runs", comparison.sees_noise_between_runs()}};
  } else {
    out["unknown"]["interval"] = analysis::why_no_interval();
  }
  if (const auto& gate = comparison.gate) out["gate"] = {{"limit", gate->limit}, {"result", result_name(gate->result)}};

  for (const log::Phase phase : log::phases) out["phases"][name_of(phase)] = nullptr;
  for (const auto& [phase, before_s, after_s, change] : comparison.phases) {
    out["phases"][std::string{name_of(phase)}] = {
        {"base_ms", 1e3 * before_s}, {"new_ms", 1e3 * after_s}, {"change", change}};
  }
  for (const log::Phase phase : log::phases) {
    const std::string name{name_of(phase)};
    if (!out["phases"][name].is_null()) continue;
    out["unknown"]["phases." + name] = "not every run timed it, so it counts as other";
  }
  for (const analysis::LineChange& change : comparison.lines) {
    out["lines"].push_back({{"where", change.line.where},
                            {"source", or_null(change.line.source)},
                            {"base_ms", change.before_ms},
                            {"new_ms", change.after_ms},
                            {"change", change.rise_ms() / 1e3 / comparison.before.seconds}});
  }
  for (const auto& [name, before, after] : comparison.setup) out["setup"][name] = {{"base", before}, {"new", after}};
  return json_text(out);
}

}  // namespace stepwatch::output
