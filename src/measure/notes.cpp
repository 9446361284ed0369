// What a reader must know in order to trust the figures.
#include "measure/summary_parts.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "job/attempts.hpp"

namespace stepwatch::analysis {
namespace {

/// A schedule of accumulation, or a line search, varies the backward passes for an update by less than this.
constexpr std::size_t min_unseen_update_ratio = 32;

/// The ranks of which some process passes `test`.
template <typename Test>
std::vector<std::int64_t> ranks_where(const Job& job, Test test) {
  std::vector<std::int64_t> ids;
  for (const Rank& rank : job.ranks) {
    if (std::ranges::any_of(rank.processes, test, &Process::timeline)) ids.push_back(rank.id);
  }
  return ids;
}

template <typename Get>
auto property_of(const Job& job, Get get) {
  std::vector<const Process*> processes;
  for (const Rank& rank : job.ranks) {
    for (const Process& process : rank.processes) processes.push_back(&process);
  }
  return first_known(processes, get);
}

std::string why_unhooked(const Job& job, log::Phase phase) {
  return property_of(job, [phase](const auto& properties) { return properties.why_unhooked[index_of(phase)]; });
}

std::string inner_run_text(const Job& job) {
  return "The command started another 'stepwatch run', which took over and recorded into " + in_quotes(job.inner_run) +
         ".";
}

std::string why_no_steps(const Job& job, const Summary& summary) {
  if (summary.figures.steps > 0) return "Every step is within the warm-up. Give a shorter one.";
  if (job.ranks.empty() && !job.inner_run.empty()) return inner_run_text(job);
  if (job.status == log::Status::running) return "No step has ended yet.";
  if (job.ranks.empty() && job.unreadable_logs > 0) return "The logs are empty, cut short or damaged.";
  if (!why_unhooked(job, log::Phase::optimizer).empty()) {
    return "The optimizer could not be hooked in this version of PyTorch. Call stepwatch.step() after each iteration.";
  }
  const bool saw_work = !ranks_where(job, std::mem_fn(&Timeline::has_framework_work)).empty();
  if (!job.ranks.empty() && job.status != log::Status::finished) return "The job ended before its first step did.";
  if (saw_work) {
    return "PyTorch was at work, but no optimizer made an update. If this is inference, or the job leaves its "
           "optimizer unused, call stepwatch.step() after each iteration.";
  }
  if (!job.ranks.empty())
    return "No optimizer update was seen, and step() was not called. Call it after each iteration.";
  return "No process used a PyTorch loader, model or optimizer, or called stepwatch. Python's -E, -I and -S, and "
         "a PYTHONPATH that the command replaces, turn the hooks off.";
}

void explain_counts(const Job& job, const Summary& summary, std::map<std::string, std::string>& unknown) {
  const bool is_imported = property_of(job, &ProcessProperties::is_imported);
  const auto explain = [&](bool is_known, std::optional<double> Rates::* rate, const std::string& name,
                           std::string_view if_recorded) {
    std::string_view reason = is_imported ? "A trace doesn't count them." : if_recorded;
    if (!is_known) unknown[name] = reason;
    if (!summary.figures.measured || summary.figures.measured->throughput.*rate) return;
    if (is_known) reason = "They were counted only on ranks without a step after the warm-up.";
    for (const char* parent : {"throughput.", "throughput.training_only."}) unknown[parent + name + "_per_s"] = reason;
  };
  const std::string no_samples =
      "Neither the batches nor the model's inputs show them. Pass the count to stepwatch.step(samples=...).";
  explain(summary.figures.samples.has_value(), &Rates::samples_per_s, "samples", no_samples);
  if (!summary.figures.samples) unknown["samples_source"] = unknown["samples"];
  explain(summary.figures.tokens.has_value(), &Rates::tokens_per_s, "tokens",
          "Neither the batches nor the model's inputs show them. Pass the count to stepwatch.step(tokens=...).");
  explain(summary.figures.unpadded_tokens.has_value(), &Rates::unpadded_tokens_per_s, "unpadded_tokens",
          "The batches have no mask on the CPU, and no rows that are filled up with one value.");
  explain(summary.figures.generated_tokens.has_value(), &Rates::generated_tokens_per_s, "generated_tokens",
          "No rollout's tokens were seen.");
}

void mark_unknown(log::Phase phase, std::string_view reason, Summary& summary) {
  if (summary.is_known(phase)) summary.unknown_phases.push_back(phase);
  summary.unknown["phases." + std::string{name_of(phase)}] = reason;
}

bool is_damaged(const Timeline& timeline) {
  return timeline.lost_bytes > 0 || (timeline.has_gaps && timeline.dropped_events == 0);
}

void add_damage_notes(const Job& job, Summary& summary) {
  if (const auto damaged = ranks_where(job, is_damaged); !damaged.empty()) {
    const bool has_gaps =
        !ranks_where(job, [](const Timeline& log) { return is_damaged(log) && log.has_gaps; }).empty();
    summary.notes.push_back("The log of " + ranks_text(damaged) + " is damaged or cut short" +
                            (job.status == log::Status::running ? ", or is being written" : "") +
                            ". What is intact is shown." +
                            (has_gaps ? " Where steps were lost, the next one has their time, as other." : ""));
  }
  if (std::ranges::any_of(job.launchers, is_damaged)) {
    summary.notes.emplace_back("The launcher's log is damaged or cut short, so the status may be wrong.");
  }
  if (job.unreadable_logs > 0) {
    summary.notes.push_back("Left out " + count_text(job.unreadable_logs, "log") +
                            ": empty, cut short or damaged from the start.");
  }
}

void add_loss_notes(const Job& job, Summary& summary) {
  if (const std::uint64_t dropped = summary.figures.dropped_events; dropped > 0) {
    const bool at_limit = property_of(job, &ProcessProperties::reached_size_limit);
    const bool has_gaps = !ranks_where(job, std::mem_fn(&Timeline::has_gaps)).empty();
    summary.notes.push_back("Dropped " + count_text(dropped, "event") +
                            (at_limit ? " after the log reached its size limit (STEPWATCH_MAX_LOG_MB)."
                                      : " that came faster than the log was written.") +
                            (has_gaps ? " Some were steps or phases, so there are too few steps, and some are too long."
                                      : " All were scopes: steps and phases are whole."));
  }
  add_damage_notes(job, summary);
  const auto unsalvaged = ranks_where(job, [](const Timeline& timeline) {
    return timeline.status == log::Status::killed &&
           (!timeline.properties.ending || timeline.properties.is_unprotected);
  });
  if (!unsalvaged.empty()) {
    summary.notes.push_back("Up to the last second of " + ranks_text(unsalvaged) +
                            " may be missing: it was not in shared memory on this host.");
  }
}

std::string restart_note(const Job& job, const Figures& figures) {
  std::string note = "Training was started again " + count_text(figures.restarts, "time");
  std::vector<std::int64_t> sizes;
  for (const Process& process : job.ranks[rank_in_every_attempt(job.ranks)].processes) {
    sizes.push_back(process.timeline.properties.world_size.value_or(1));
  }
  if (const auto [min, max] = std::ranges::minmax(sizes); min != max) {
    note += ", on " + std::to_string(min) + " to " + std::to_string(max) + " ranks";
  }
  note += ". The time in between counts in the wall time, but not in the rates or phases.";
  if (!figures.lost || figures.lost->redone_steps == 0U) return note;
  if (!figures.lost->redone_steps) return note + " Any redone steps count as goodput, because steps aren't numbered.";
  return note + " It cost " + count_text(*figures.lost->redone_steps, "finished step") + ".";
}

void add_loop_notes(const Timeline& timeline, Summary& summary) {
  if (!timeline.segment_starts.empty()) {
    summary.notes.push_back(
        "Training began anew " + count_text(timeline.segment_starts.size(), "time") +
        " with a new optimizer, first in step " + std::to_string(timeline.number(timeline.segment_starts.front())) +
        ". The figures cover all of it, but steps are compared only with those of the same optimizer.");
  }
  if (const LoopHabits& habits = timeline.habits;
      !timeline.has_explicit_steps &&
      habits.max_passes_an_update > min_unseen_update_ratio * habits.usual_passes_an_update &&
      habits.usual_passes_an_update > 0) {
    summary.notes.push_back(whole_text(habits.max_passes_an_update) +
                            " backward passes in a row had no optimizer's update between them, and so are not as many "
                            "steps. If the job updates by hand there, call stepwatch.step().");
  }
  if (timeline.has_presumed_steps) {
    summary.notes.emplace_back(
        "The job has no torch.optim optimizer, so each backward pass counts as a step. If it takes several for one "
        "update, call stepwatch.step().");
  }
  if (timeline.has_concurrent_steps) {
    summary.notes.emplace_back(
        "Several threads trained at once. Their steps are counted together, and only one thread's lines are known.");
  }
  if (const auto& lost = summary.figures.lost; lost && lost->idle_s > 0) {
    summary.notes.push_back("The " + duration_text(lost->idle_s) +
                            " between cells count in the wall time, but not in the steps, rates or phases.");
  }
}

void note_phase_left_open(const Job& job, Summary& summary) {
  for (const Rank& rank : job.ranks) {
    const Timeline& timeline = rank.processes.back().timeline;
    if (timeline.left_open.empty()) continue;
    const log::Event& begin = timeline.left_open.front();
    summary.notes.push_back(
        "A timer or scope named \"" +
        std::string{name_of(log::phase_numbered(begin.value).value_or(log::Phase::other))} + "\" began in step " +
        std::to_string(timeline.number(timeline.step_at(begin.time_ns + 1))) +
        " and stayed open through whole steps, so it doesn't count as that phase. Stop it where the phase ends.");
    return;
  }
}

void add_ending_notes(const Job& job, Summary& summary) {
  for (const Timeline& launcher : job.launchers) {
    const std::string_view detail = launcher.properties.ending_detail;
    if (launcher.status == log::Status::finished || detail.empty()) continue;
    summary.notes.push_back("The command ended with " + std::string{detail} + ".");
    break;
  }
  for (const RankReport& rank : summary.ranks) {
    if (!rank.partial_step || rank.status != job.status) continue;
    const auto& [number, seconds, phase, phase_s] = *rank.partial_step;
    summary.notes.push_back((summary.ranks.size() == 1 ? "Step " : "On rank " + std::to_string(rank.rank) + ", step ") +
                            std::to_string(number) + " is unfinished after " + duration_text(seconds) + ", in " +
                            std::string{name_of(phase)} + ". It is left out of the figures.");
    break;
  }
}

}  // namespace

void explain_unknowns(const Job& job, Summary& summary) {
  auto& unknown = summary.unknown;
  explain_counts(job, summary, unknown);
  if (!summary.figures.measured) {
    const std::string reason{why_no_steps(job, summary)};
    for (const char* key : {"step_ms", "throughput", "goodput", "lost_s", "redone_steps"}) unknown[key] = reason;
    if (summary.figures.steps > 0) return;
    for (const char* key : {"wall_s", "startup_s", "shutdown_s", "samples", "samples_source"}) unknown[key] = reason;
    return;
  }
  if (summary.figures.lost && !summary.figures.lost->redone_steps) {
    unknown["redone_steps"] = unknown["lost_s.redone"] =
        "The job doesn't number its steps. Use a trainer's StepwatchCallback, or call stepwatch.step(index=...).";
  }
  const Measured& measured = *summary.figures.measured;
  if (measured.has_backward_without_forward() &&
      !ranks_where(job, std::mem_fn(&Timeline::has_framework_work)).empty()) {
    mark_unknown(log::Phase::forward,
                 "No call of an nn.Module was seen. Put a scope named \"forward\" around the model.", summary);
  }
  for (const log::Phase phase : log::phases) {
    const std::string reason = why_unhooked(job, phase);
    if (!reason.empty() && measured.phase(phase).seconds == 0) mark_unknown(phase, reason, summary);
  }
}

void add_notes(const Job& job, Summary& summary) {
  add_ending_notes(job, summary);
  for (const Applied& each : summary.applied) {
    if (!each.edits.empty() && each.refusal.empty()) continue;
    summary.notes.push_back("--apply " + each.setting + "=" + each.value +
                            (each.edits.empty() ? " changed nothing: " : " was left out in some places: ") +
                            each.why_not() + ".");
  }
  if (!job.missing_ranks.empty()) {
    summary.notes.push_back("Nothing was recorded for " + ranks_text(job.missing_ranks) +
                            ". Counts and rates cover the other ranks only.");
  }
  if (!job.ranks.empty() && !job.inner_run.empty()) summary.notes.push_back(inner_run_text(job));
  if (job.may_be_several_runs) {
    summary.notes.push_back(std::string{job.run_ids_differ ? "The run ids differ, so these" : "These directories"} +
                            " may be separate runs rather than parts of one. They are read as one; "
                            "'stepwatch compare' sets them side by side.");
  }
  if (job.ranks_are_guessed) {
    summary.notes.emplace_back(
        "Processes trained side by side without distinct ranks, and are numbered as they started.");
  }
  if (summary.figures.restarts > 0) summary.notes.push_back(restart_note(job, summary.figures));
  if (!job.ranks.empty()) add_loop_notes(job.ranks.front().processes.back().timeline, summary);
  note_phase_left_open(job, summary);
  const auto& measured = summary.figures.measured;
  if (job.ranks.size() > 1 && measured && measured->phase(log::Phase::communication).seconds == 0) {
    summary.notes.emplace_back("Waiting for other ranks is not timed apart: it counts in the phase where it happens.");
  }
  if (const std::string failure = property_of(job, &ProcessProperties::device_time_failure); !failure.empty()) {
    const auto ranks =
        ranks_where(job, [](const Timeline& timeline) { return !timeline.properties.device_time_failure.empty(); });
    summary.notes.push_back("Some phases of " + ranks_text(ranks) +
                            " have the host's times, not the GPU's: " + failure);
  }
  if (job.helpers > 0) {
    summary.notes.push_back("Left out " + count_text(job.helpers, "process") + " that took no step.");
  }
  add_loss_notes(job, summary);
}

}  // namespace stepwatch::analysis
