#include "measure/summary.hpp"

#include "base/parallel.hpp"
#include "job/exit_state.hpp"
#include "measure/applied.hpp"
#include "measure/figures.hpp"
#include "measure/summary_parts.hpp"
#include "timeline/scope_tree.hpp"

namespace stepwatch::analysis {
namespace {

void add_exit(const Job& job, const Rank& rank, RankReport& report) {
  ExitState exit = exit_state_of(job, rank.id, rank.processes.back().timeline);
  if (exit.reason == ExitReason::finished) return;
  if (!exit.description().empty()) report.ended_by = exit.description();
  if (exit.reason == ExitReason::raised && exit.traceback) exit.stall_stacks.clear();
  if (exit.stall_stacks.empty() && exit.traceback) exit.stall_stacks.push_back(std::move(*exit.traceback));
  report.stacks = std::move(exit.stall_stacks);
  report.last_collective = last_collective_text(*exit.timeline);
}

RankReport report_on(const Job& job, const Rank& rank) {
  const Timeline& last = rank.processes.back().timeline;
  RankReport report{.rank = rank.id,
                    .host = last.properties.host,
                    .local_size = last.properties.local_size,
                    .status = last.status,
                    .figures = figures_of(rank),
                    .partial_step = std::nullopt,
                    .ended_by = std::nullopt,
                    .stacks = {},
                    .last_collective = std::nullopt};
  if (const auto& partial = last.partial_step) {
    report.partial_step = {.number = last.number(last.steps.size()),
                           .seconds = to_seconds(partial->step.end_ns - last.begin_ns(last.steps.size())),
                           .phase = partial->phase,
                           .phase_s = partial->step.phase_s};
  }
  add_exit(job, rank, report);
  return report;
}

/// What the user typed, if a launcher saw it.
std::string command_of(const Job& job) {
  if (!job.launchers.empty()) return job.launchers.back().properties.command;
  return job.ranks.empty() ? "" : job.ranks.front().processes.back().timeline.properties.command;
}

}  // namespace

Summary summary_of(const Job& job, std::span<const Gpu> gpus, const Lockstep& lockstep,
                   const std::optional<Replay>& replay, const Charges& charges) {
  Summary summary;
  summary.status = job.status;
  summary.command = command_of(job);
  if (summary.command.empty()) summary.unknown["command"] = "The run doesn't hold its command line.";
  summary.missing_ranks = job.missing_ranks;
  summary.ranks.resize(job.ranks.size());
  for_each_index(job.ranks.size(), [&](std::size_t i) { summary.ranks[i] = report_on(job, job.ranks[i]); });
  for (const Rank& rank : job.ranks) {
    for (const Process& process : rank.processes) {
      summary.sample_source = std::max(summary.sample_source, process.timeline.sample_source);
      summary.has_device_time = summary.has_device_time || process.timeline.has_device_time;
      merge_scopes(process.timeline.scopes.main, summary.scopes.main);
      merge_scopes(process.timeline.scopes.background, summary.scopes.background);
      merge_scopes(process.timeline.scopes.timers, summary.scopes.timers);
    }
  }
  summary.figures = figures_of(job, summary.ranks);
  if (!summary.figures.samples) summary.sample_source = SampleSource::none;
  summary.applied = applied_to(job);
  explain_unknowns(job, summary);
  add_notes(job, summary);

  add_gpus(job, gpus, summary);
  add_mfu(job, summary);
  summary.setup = setup_of(job);
  if (const std::string text = applied_text(summary.applied); !text.empty()) summary.setup["apply"].insert(text);
  const PhaseTime communication = summary.figures.measured.value_or(Measured{}).phase(log::Phase::communication);
  summary.parallelism = parallelism_of(job, lockstep, replay, communication, summary.unknown);
  if (!job.layout && !summary.parallelism.collectives.empty() && job.distinct_batch_share == 1 &&
      summary.figures.samples) {
    summary.notes.push_back(summary.unknown.at("parallelism"));
  }
  summary.memory = memory_use_of(job, summary.unknown);

  summary.slowest_steps = slowest_steps(job, lockstep);
  static_cast<LineReport&>(summary) = line_report_of(job, charges, summary.unknown, summary.notes);

  return summary;
}

}  // namespace stepwatch::analysis
