#include "diagnose/report.hpp"

#include <algorithm>
#include <utility>

#include "base/parallel.hpp"
#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/evidence.hpp"
#include "diagnose/failures.hpp"
#include "diagnose/levers.hpp"
#include "diagnose/places.hpp"
#include "diagnose/thresholds.hpp"
#include "measure/sites.hpp"

namespace stepwatch::analysis {
namespace {

InputProfile profile_common_input(const Job& job, const Summary& summary, const Lateness& lateness) {
  std::vector<std::size_t> ranks;
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const bool is_late = lateness.phase == log::Phase::data && std::ranges::binary_search(lateness.stragglers, i);
    if (!is_late) ranks.push_back(i);
  }
  return profile_input(job, summary, ranks);
}

/// One at a time, so that findings that explain each other don't all go.
void drop_symptoms(const Evidence& evidence, std::vector<Finding>& findings) {
  for (auto symptom = findings.begin(); symptom != findings.end();) {
    const bool is_explained = std::ranges::any_of(findings, [&](const Finding& root) {
      const auto holds = [&](SymptomTest test) { return test != nullptr && test(*symptom, root, evidence); };
      return &root != &*symptom && (holds(symptom->cause->is_symptom_of) || holds(root.cause->explains));
    });
    symptom = is_explained ? findings.erase(symptom) : symptom + 1;
  }
}

void put_in_order(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, std::greater{}, &Finding::lost_share);
  for (auto finding = findings.begin(); finding != findings.end(); ++finding) {
    const auto leader = std::ranges::find(finding, findings.end(), finding->cause->follows, &Finding::cause);
    if (leader != findings.end()) std::rotate(finding, leader, leader + 1);
  }
}

void withdraw_gain_if_hidden(const Lockstep& lockstep, Finding& finding) {
  if (!finding.phase || !finding.ranks || finding.cause->gain_is_of_whole_job) return;
  if (lockstep.cost[index_of(*finding.phase)] >= threshold::main_reason_share * finding.lost_share) return;
  finding.speedup.reset();
  finding.evidence += " Other ranks are as slow meanwhile, so the job gains only once they are quicker too.";
}

/// In a short run it may be most of the time, and it is in no step that is measured.
void note_early_compiling(const Evidence& evidence) {
  const auto& lost = evidence.summary.figures.lost;
  if (!lost) return;
  const double seconds =
      lost->compile_s - evidence.summary.slowest_in(log::Phase::compile).time_in(log::Phase::compile).seconds;
  if (seconds <= threshold::note_share * lost->whole_s) return;
  evidence.notes.push_back(
      "The first compiles take " + duration_text(seconds) + ", or " + percent_text(seconds / lost->whole_s) +
      " of all the time. They are left out of the phases, since a longer run has no more of them.");
}

void note_short_run(const Evidence& evidence, std::span<const Finding> findings) {
  if (findings.empty() || !is_too_short(evidence.measured) || evidence.job.status != log::Status::finished) return;
  evidence.notes.push_back("With " + count_text(evidence.measured.steps, "step") +
                           " after the warm-up, the run is too short to show what recurs or grows.");
}

bool has_finding_in(log::Phase phase, std::span<const Finding> findings) {
  return std::ranges::find(findings, phase, &Finding::phase) != findings.end();
}

void note_recurring_stalls(const Evidence& evidence, std::span<const Finding> findings) {
  const std::optional<Stalls>& stalls = evidence.stalls;
  if (!stalls || has_finding_in(stalls->phase, findings)) return;
  evidence.notes.push_back(stalls->rhythm_text() + ". The time is in " + std::string{name_of(stalls->phase)} +
                           ", and is " + percent_text(stalls->share) + " of the run.");
}

/// One step can't show a pattern, so no rank is called a straggler for it. But it mustn't pass unmentioned.
void note_stall(const Evidence& evidence, std::span<const Finding> findings) {
  if (evidence.summary.slowest_steps.empty() || evidence.lockstep.steps < min_judged_steps) return;
  const SlowStep& step = evidence.summary.slowest_steps.front();
  const double share = step.excess_s / evidence.lockstep.seconds;
  const bool is_mostly_stall = step.excess_s >= threshold::main_reason_share * step.seconds;
  const bool is_explained =
      has_finding_in(step.phase, findings) || (evidence.stalls && evidence.stalls->phase == step.phase);
  if (share < threshold::note_share || !is_mostly_stall || is_explained || is_downtime(step.phase)) return;
  constexpr double min_stall_s = 1e-3;  // The scheduler alone causes shorter ones.
  if (step.begins_segment || step.excess_s < min_stall_s) return;
  const std::string place =
      step.is_own_look ? "stepwatch's own look at its objects" : step.where.value_or(std::string{name_of(step.phase)});
  const std::string who = evidence.job.ranks.size() > 1 ? "Rank " + std::to_string(step.rank) : "The job";
  evidence.notes.push_back(who + " stalled for " + duration_text(step.excess_s) + " in step " +
                           std::to_string(step.number) + ", in " + place + ": " + percent_text(share) +
                           " of the run, but not a pattern.");
}

void diagnose(const Job& job, std::span<const Gpu> gpus, const Lockstep& lockstep, const std::optional<Replay>& replay,
              const Charges& charges, Lateness lateness, Report& report) {
  if (!report.figures.measured) return;

  const InputProfile input = profile_common_input(job, report, lateness);
  std::vector<std::string> notes;
  const Measured measured = report.figures.measured->without_tracing();
  const Evidence evidence{.job = job,
                          .summary = report,
                          .measured = measured,
                          .gpus = gpus,
                          .lockstep = lockstep,
                          .replay = replay,
                          .charges = charges,
                          .lateness = std::move(lateness),
                          .stalls = stalls_of(lockstep),
                          .input = input,
                          .notes = notes};
  std::vector<Finding> findings;
  for (const Cause* cause : causes::all) {
    if (auto finding = cause->find != nullptr ? cause->find(evidence) : std::nullopt) {
      findings.emplace_back(std::move(*finding)).cause = cause;
    }
  }
  drop_symptoms(evidence, findings);
  put_in_order(findings);
  for (Finding& finding : findings) withdraw_gain_if_hidden(lockstep, finding);
  note_short_run(evidence, findings);
  note_early_compiling(evidence);
  note_recurring_stalls(evidence, findings);
  note_stall(evidence, findings);
  report.findings = std::move(findings);
  report.levers = levers_of(evidence);
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
}

}  // namespace

Report analyse(const Job& job, const Lockstep& lockstep) {
  const std::vector<Gpu> gpus = gpus_of(job);
  const Charges charges = charges_of(measured_steps(job));
  const std::optional<Replay> replay = Replay::of(job, lockstep);
  Report report;
  Lateness lateness;
  // Each reads every rank's steps several times.
  do_both([&] { static_cast<Summary&>(report) = summary_of(job, gpus, lockstep, replay, charges); },
          [&] { lateness = lateness_of(job, lockstep); });
  diagnose(job, gpus, lockstep, replay, charges, std::move(lateness), report);
  add_failures(job, report);
  for (Finding& finding : report.findings) add_place(job, finding);
  return report;
}

}  // namespace stepwatch::analysis
