#include "tuner/tuning_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/terminal.hpp"
#include "base/wording.hpp"
#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {
namespace {

using Json = nlohmann::ordered_json;

std::optional<double> speedup_of(const TuningResult& tuning) {
  const auto before = tuning.history.rate(tuning.request.given.unpinned());
  const auto after = tuning.history.rate(tuning.chosen.unpinned());
  return before && after ? std::optional{*after / *before} : std::nullopt;
}

std::string tuning_headline(const TuningResult& tuning) {
  const Host& host = tuning.request.host;
  std::string line = fmt::format("stepwatch: {} in {}, on {}", count_text(tuning.history.trials.size(), "trial"),
                                 duration_text(tuning.took_s), count_text(host.cpus, "core"));
  if (host.ranks > 1) line += fmt::format(" for {} ranks", host.ranks);
  if (tuning.request.step_s > 0) line += ", with a step of " + duration_text(tuning.request.step_s);
  return line + "\n\n";
}

std::string advice_of(const TuningResult& tuning) {
  const bool is_change = tuning.chosen != tuning.request.given;
  std::string text = fmt::format("{} {}.", is_change ? "Set" : "Keep", arguments_text(tuning.chosen));
  if (const auto speedup = speedup_of(tuning); speedup && is_change) {
    text += fmt::format(" Expect about {:.1f}x.", *speedup);
  }
  return tuning.diagnosis.remedy.empty() ? text : text + " " + tuning.diagnosis.remedy;
}

std::string settings_table(const TuningResult& tuning) {
  const TrialHistory& history = tuning.history;
  const Setting given = tuning.request.given.unpinned();
  const Setting chosen = tuning.chosen.unpinned();
  std::set<Setting> shown{given, chosen};
  for (const Trial& trial : history.trials) {
    // Over a long epoch, persistence may change nothing. Then one row does for both.
    const Setting& kept = trial.plan.setting;
    const Setting restarted = kept.with_persistence(false);
    const bool is_alike =
        history.rate(restarted).value_or(0) >= threshold::good_enough * history.rate(kept).value_or(0);
    shown.insert(is_alike && !trial.measured.whole_epochs && !chosen.persistent ? restarted : kept);
  }
  std::erase_if(shown, [&](const Setting& setting) { return !history.rate(setting); });
  double fastest = 0;
  for (const Setting& setting : shown) fastest = std::max(fastest, history.rate(setting).value_or(0));

  constexpr std::string_view layout = "  {:>7}  {:>8}  {:>10}  {:>9}  {:>9}  {}  {}";
  std::string out =
      table_line(fmt::format(layout, "workers", "prefetch", "persistent", "batches/s", "samples/s", "", ""));
  for (const Setting& setting : shown) {
    const double rate = history.rate(setting).value_or(0);
    const auto size = tuning.request.batch_size;
    const bool has_workers = setting.workers > 0;
    const std::string_view persistent = setting.persistent ? "yes" : "no";
    std::string remark = setting == given ? "yours" : "";
    if (setting == chosen) remark += remark.empty() ? "recommended" : ", recommended";
    out += table_line(fmt::format(
        layout, setting.workers, has_workers ? std::to_string(setting.prefetch) : "-", has_workers ? persistent : "-",
        number_text(rate), size ? number_text(rate * static_cast<double>(*size)) : "-", bar(rate / fastest), remark));
  }
  return out;
}

template <typename Value>
Json json_of(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json json_of(const Setting& setting) {
  return {{"num_workers", setting.workers},
          {"prefetch_factor", setting.workers > 0 ? Json(setting.prefetch) : Json()},
          {"persistent_workers", setting.persistent},
          {"pin_memory", setting.pinned}};
}

Json json_of(const Trial& trial, const TuningResult& tuning) {
  const double rate = tuning.history.rate_of(trial);
  const auto size = tuning.request.batch_size;
  const bool knows_startup =
      trial.plan.setting.persistent || (trial.plan.setting.workers > 0 && !trial.measured.whole_epochs);
  return {{"kwargs", json_of(trial.plan.setting)},
          {"batches_per_s", rate},
          {"samples_per_s", size ? Json(rate * static_cast<double>(*size)) : Json()},
          {"batches", trial.measured.batches},
          {"startup_s", knows_startup ? Json(trial.measured.startup_s) : Json()},
          {"seconds", trial.took_s},
          {"whole_epochs", trial.measured.whole_epochs},
          {"to_device", trial.plan.to_device},
          {"stale", trial.is_stale}};
}

}  // namespace

std::string tuning_text(const TuningResult& tuning) {
  const Diagnosis& diagnosis = tuning.diagnosis;
  std::string out = tuning_headline(tuning) +
                    labelled("Verdict", fmt::format("{} ({})", diagnosis.headline, name_of(diagnosis.bottleneck))) +
                    labelled("Why", diagnosis.evidence) + labelled("Next", advice_of(tuning)) + "\n" +
                    settings_table(tuning);
  if (!tuning.warnings.empty() || !tuning.notes.empty()) out += '\n';
  for (const std::string& warning : tuning.warnings) out += labelled("Warning", warning);
  for (const std::string& note : tuning.notes) out += labelled("Note", note);
  return out;
}

std::string tuning_json(const TuningResult& tuning) {
  Json trials = Json::array();
  for (const Trial& trial : tuning.history.trials) trials.push_back(json_of(trial, tuning));
  const Json out{{"schema", 1},
                 {"kwargs", json_of(tuning.chosen)},
                 {"bottleneck", name_of(tuning.diagnosis.bottleneck)},
                 {"evidence", tuning.diagnosis.evidence},
                 {"batches_per_s", json_of(tuning.history.rate(tuning.chosen.unpinned()))},
                 {"speedup", json_of(speedup_of(tuning))},
                 {"given", json_of(tuning.request.given)},
                 {"cpus", tuning.request.host.cpus},
                 {"local_ranks", tuning.request.host.ranks},
                 {"seconds", tuning.took_s},
                 {"warnings", tuning.warnings},
                 {"notes", tuning.notes},
                 {"trials", trials}};
  return out.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string arguments_text(const Setting& setting) {
  std::string text = fmt::format("num_workers={}", setting.workers);
  if (setting.workers > 0) {
    text += fmt::format(", prefetch_factor={}, persistent_workers={}", setting.prefetch,
                        setting.persistent ? "True" : "False");
  }
  return setting.pinned ? text + ", pin_memory=True" : text;
}

std::string progress_line(std::string_view label, double share, std::size_t columns) {
  const std::string line =
      fmt::format("{:3.0f}% |{}| {}", 100 * std::clamp(share, 0.0, 1.0), bar(share), printable(label));
  return fitted(line, std::max<std::size_t>(columns, 3) - 1);  // The last column would wrap.
}

}  // namespace stepwatch::tuner
