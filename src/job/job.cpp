#include "job/job.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "base/statistics.hpp"
#include "job/attempts.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::analysis {
namespace {

using log::Status;

/// A leading step is warm-up if it takes this many times the median. Ordinary jitter stays well below it.
constexpr double warmup_ratio = 1.5;
/// At most one step in this many is warm-up (and the first always may be). More is how the job runs.
constexpr std::size_t warmup_steps_divisor = 4;

/// Whether it took steps while one of the `older` did, so that it can't follow or precede them.
bool trained_beside(const Timeline& timeline, std::span<const Process> older) {
  if (timeline.steps.empty()) return false;
  const std::int64_t begin_ns = timeline.unix_origin_ns() + timeline.first_step_begin_ns;
  const std::int64_t end_ns = training_time_of(timeline).end_ns;
  return std::ranges::any_of(older, [&](const Process& process) {
    const Interval other = training_time_of(process.timeline);
    return begin_ns < other.end_ns && other.begin_ns <= end_ns;
  });
}

/// A first step that counts from the start of its process can't have begun before the process before it had ended.
void begin_after(const Timeline& earlier, Timeline& timeline) {
  const std::int64_t begin_ns =
      std::min(earlier.unix_origin_ns() + earlier.end_ns, training_time_of(timeline).begin_ns) -
      timeline.unix_origin_ns();
  if (timeline.first_step_begin_ns > 0 || begin_ns <= 0) return;
  timeline.first_step_begin_ns = begin_ns;
  float& other_s = timeline.steps.front().phase_s[index_of(log::Phase::other)];
  other_s = std::max(other_s - static_cast<float>(to_seconds(begin_ns)), 0.0F);
  for (Span& span : timeline.spans) {
    if (span.type == Span::Type::phase) span.time.begin_ns = std::clamp(begin_ns, span.time.begin_ns, span.time.end_ns);
  }
}

/// By when they trained, and not by their age: a shell turns into its last command, which is then the oldest process.
void put_in_order(std::vector<Process>& processes) {
  if (!processes.front().timeline.steps.empty()) {
    std::ranges::stable_sort(processes, {}, [](const Process& one) { return training_time_of(one.timeline).end_ns; });
    for (std::size_t i = 1; i < processes.size(); ++i) begin_after(processes[i - 1].timeline, processes[i].timeline);
  }
  for (Process& process : processes) {
    process.origin_ns = process.timeline.unix_origin_ns() - processes.front().timeline.unix_origin_ns();
  }
}

/// A process without steps is a helper (a pool's worker, a data script) if its rank has one with steps.
void sort_into_ranks(std::vector<Timeline> timelines, Job& job) {
  std::ranges::stable_sort(timelines, {}, [](const Timeline& timeline) {
    return std::pair{timeline.steps.empty(), timeline.unix_origin_ns()};
  });
  std::map<std::int64_t, std::vector<Process>> ranks;
  for (Timeline& timeline : timelines) {
    std::int64_t id = timeline.properties.rank.value_or(0);
    for (; ranks.contains(id) && trained_beside(timeline, ranks[id]); ++id) job.ranks_are_guessed = true;
    if (timeline.steps.empty() && ranks.contains(id) && !ranks[id].front().timeline.steps.empty()) {
      ++job.helpers;
      continue;
    }
    ranks[id].push_back({.timeline = std::move(timeline)});
  }
  for (auto& [id, processes] : ranks) {
    put_in_order(processes);
    job.ranks.push_back({.id = id, .processes = std::move(processes)});
  }
}

/// A log that has lost its first properties would pass for an earlier process of rank 0, in 1970.
void fill_in_lost_properties(std::vector<Timeline>& timelines) {
  std::set<std::int64_t> ranks;
  std::int64_t origin_ns = 0;
  for (const Timeline& timeline : timelines) {
    if (const auto rank = timeline.properties.rank) ranks.insert(*rank);
    origin_ns = std::max(origin_ns, timeline.unix_origin_ns());
  }
  std::int64_t free_rank = 0;
  for (Timeline& timeline : timelines) {
    if (timeline.lost_bytes == 0) continue;
    if (!timeline.properties.origin_unix_ns) timeline.properties.origin_unix_ns = origin_ns;
    if (timeline.properties.rank || timeline.steps.empty()) continue;
    while (ranks.contains(free_rank)) ++free_rank;
    timeline.properties.rank = free_rank++;
  }
}

/// Ranks wait for each other, so one rank's warm-up is everyone's.
void set_warmup(Job& job, std::optional<std::size_t> given) {
  std::map<std::size_t, std::size_t> by_attempt;
  for (const Rank& rank : job.ranks) {
    for (std::size_t i = 0; i < rank.processes.size(); ++i) {
      std::size_t& warmup = by_attempt[rank.attempt_of(i)];
      warmup = given ? *given : std::max(warmup, detect_warmup(rank.processes[i].timeline));
    }
  }
  for (Rank& rank : job.ranks) {
    for (std::size_t i = 0; i < rank.processes.size(); ++i) {
      rank.processes[i].warmup = std::min(by_attempt[rank.attempt_of(i)], rank.processes[i].timeline.steps.size());
    }
  }
}

/// When the latest launcher began, or training with fewer ranks than before.
std::int64_t latest_start_ns(const Job& job) {
  const std::int64_t launch_ns = job.launchers.back().unix_origin_ns();
  if (!job.ranks.empty() && job.ranks.back().is_retired) {
    const Timeline& last = job.ranks[rank_in_every_attempt(job.ranks)].processes.back().timeline;
    return std::max(launch_ns, last.unix_origin_ns() + last.first_step_begin_ns);
  }
  return launch_ns;
}

Status status_of(const Job& job) {
  std::vector<Status> ranks;
  std::vector<Status> launchers;
  ranks.reserve(job.ranks.size());
  for (const Rank& rank : job.ranks) {
    if (!rank.is_retired) ranks.push_back(rank.processes.back().timeline.status);
  }
  for (const Timeline& launcher : job.launchers) {
    // A launcher that was itself killed says nothing about a job that went on without it.
    const bool saw_the_end = !launcher.properties.ending_detail.empty();
    // Nor does one whose job was requeued, or whose node left an elastic job.
    const bool was_replaced = launcher.unix_origin_ns() + launcher.end_ns < latest_start_ns(job);
    if (launcher.status == Status::running || ((saw_the_end || ranks.empty()) && !was_replaced)) {
      launchers.push_back(launcher.status);
    }
  }
  const auto any = [](const std::vector<Status>& statuses, Status status) {
    return std::ranges::find(statuses, status) != statuses.end();
  };
  if (any(ranks, Status::running) || any(launchers, Status::running)) return Status::running;
  // A process that leaves by _exit() looks killed, so the launchers' word on success counts for more.
  const bool launchers_finished =
      !launchers.empty() && !any(launchers, Status::failed) && !any(launchers, Status::killed);
  if (launchers_finished && !any(ranks, Status::failed)) return Status::finished;
  // A rank that fails gets the others killed, and a shell turns a kill into a failure.
  if (any(ranks, Status::failed)) return Status::failed;
  if (any(ranks, Status::killed) || any(launchers, Status::killed)) return Status::killed;
  return any(launchers, Status::failed) ? Status::failed : Status::finished;
}

}  // namespace

double Job::count_weight(std::size_t ranks_without_count) const {
  const auto size = static_cast<double>(world_size_of(*this));
  return std::min(distinct_batch_share * size / std::max(size - static_cast<double>(ranks_without_count), 1.0), 1.0);
}

double later_median_ns(const Timeline& timeline) {
  if (timeline.later_median_ns || timeline.steps.size() < 2) return timeline.later_median_ns.value_or(0);
  SpillVector<double> later_ns(timeline.steps.size() - 1);
  for (std::size_t i = 0; i < later_ns.size(); ++i) later_ns[i] = static_cast<double>(timeline.duration_ns(i + 1));
  return percentile(later_ns, 50);
}

std::size_t detect_warmup(const Timeline& timeline) {
  const std::size_t count = timeline.steps.size();
  if (count < 2 || timeline.properties.is_past_warmup) return 0;
  const double slow_ns = warmup_ratio * later_median_ns(timeline);
  const std::size_t max_warmup = std::max<std::size_t>(count / warmup_steps_divisor, 1);
  std::size_t warmup = 0;
  while (warmup < max_warmup && slow_ns < static_cast<double>(timeline.duration_ns(warmup))) ++warmup;
  return warmup;
}

Job assemble_job(std::vector<Timeline> timelines, const Options& options) {
  Job job;
  std::vector<Timeline> of_ranks;
  of_ranks.reserve(timelines.size());
  std::int64_t world_size = 0;
  for (Timeline& timeline : std::exchange(timelines, {})) {
    world_size = std::max(world_size, timeline.properties.world_size.value_or(0));
    (timeline.properties.is_launcher ? job.launchers : of_ranks).push_back(std::move(timeline));
  }
  std::ranges::stable_sort(job.launchers, {}, &Timeline::unix_origin_ns);
  fill_in_lost_properties(of_ranks);
  sort_into_ranks(std::move(of_ranks), job);
  assign_attempts(job.ranks);
  count_ranks_on_hosts(job.ranks);
  set_warmup(job, options.warmup);
  job.status = status_of(job);
  job.flops = options.flops;

  for (std::int64_t id = 0; id < world_size; ++id) {
    if (!std::ranges::binary_search(job.ranks, id, {}, &Rank::id)) job.missing_ranks.push_back(id);
  }
  drop_shared_counts(job);
  job.layout = layout_of(job);
  if (job.layout) job.distinct_batch_share = 1 / static_cast<double>(job.layout->ranks_a_batch());
  if (const std::size_t size = world_size_of(job); options.data_parallel && size > 0) {
    if (*options.data_parallel == 0 || size % *options.data_parallel != 0) {
      throw Error("a data-parallel size of " + std::to_string(*options.data_parallel) + " doesn't divide the run's " +
                  std::to_string(size) + " rank(s); give the number of ranks that have batches of their own");
    }
    if (job.layout && job.layout->data != *options.data_parallel) job.layout.reset();
    job.distinct_batch_share = static_cast<double>(*options.data_parallel) / static_cast<double>(size);
  }
  return job;
}

}  // namespace stepwatch::analysis
