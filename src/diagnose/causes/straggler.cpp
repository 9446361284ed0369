// The same ranks hold the others up.
#include <algorithm>
#include <cmath>
#include <set>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/places.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// Batches this much larger than the other ranks' explain a straggler.
constexpr double larger_batch_ratio = 1.1;

/// The stragglers' excess is shared among all ranks, rather than lost.
void predict_spreading(const Evidence& evidence, Finding& finding) {
  const double others =
      1 - (static_cast<double>(evidence.lateness.stragglers.size()) / static_cast<double>(evidence.job.ranks.size()));
  predict(finding, speedup_without(finding.lost_share * others));
}

/// Where ranks share their batches, only some are meant to load them.
bool loads_for_all(const Evidence& evidence) {
  const auto loads = [](const Rank& rank) { return rank.processes.back().timeline.training_batches > 0; };
  return evidence.job.distinct_batch_share == 1 && loads(evidence.job.ranks[evidence.lateness.worst]) &&
         std::ranges::count_if(evidence.job.ranks, loads) == 1;
}

void explain_loading_for_all(const Evidence& evidence, Finding& finding) {
  const std::string rank = "rank " + std::to_string(evidence.job.ranks[evidence.lateness.worst].id);
  finding.headline = "Only " + rank + " loads data, and the others wait for it" + share_text(finding, evidence.job);
  finding.advice = "Let each rank load its own part of every batch";
  if (evidence.properties().versions.contains("accelerate")) {
    finding.advice += ": shard the dataset by rank, and set dispatch_batches=False";
    finding.change = {.setting = "dispatch_batches", .from = "true", .to = "false"};
  }
  finding.advice += '.';
  predict_spreading(evidence, finding);
}

void explain_late_data(const Evidence& evidence, Finding& finding) {
  if (loads_for_all(evidence)) {
    explain_loading_for_all(evidence, finding);
    return;
  }
  const InputProfile input = profile_input(evidence.job, evidence.summary, {&evidence.lateness.worst, 1});
  const std::string workers = input.loader ? "Raise num_workers from " + std::to_string(input.loader->workers)
                                           : std::string{"Load ahead in parallel"};
  if (input.startup_share > input.waiting_share) {
    finding.evidence += " Its loader's workers keep restarting.";
    finding.advice = "Pass persistent_workers=True, and see why they start slowly on that host.";
  } else if (input.reason == InputProfile::Reason::computing) {
    finding.evidence += " Its loader computes rather than sleeps.";
    finding.advice = workers + ", or shuffle the costly samples over all ranks' shards.";
  } else if (input.reason == InputProfile::Reason::sleeping) {
    finding.evidence += " Its loader sleeps rather than computes.";
    finding.advice = workers + ", or check that host's storage.";
  } else {
    finding.advice = workers + ", or check that rank's shard and its host's storage.";
  }
}

/// The stragglers' tokens a step, over those of the other ranks. Zero if unknown.
double tokens_ratio(const Evidence& evidence) {
  std::array<double, 2> tokens{};
  std::array<double, 2> steps{};
  for (std::size_t i = 0; i < evidence.summary.ranks.size(); ++i) {
    const Figures& figures = evidence.summary.ranks[i].figures;
    const auto count = figures.tokens ? figures.tokens : figures.samples;
    const std::size_t side = std::ranges::binary_search(evidence.lateness.stragglers, i) ? 1 : 0;
    tokens[side] += count.value_or(0);
    steps[side] += count ? static_cast<double>(figures.steps) : 0;
  }
  return tokens[0] > 0 && tokens[1] > 0 ? (tokens[1] / steps[1]) / (tokens[0] / steps[0]) : 0;
}

/// Whether the stragglers are all the ranks of their hosts, and other hosts are well.
bool fill_their_hosts(const Evidence& evidence) {
  std::set<std::string_view> hosts;
  for (const std::size_t index : evidence.lateness.stragglers) hosts.insert(evidence.summary.ranks[index].host);
  const auto on_them =
      std::ranges::count_if(evidence.summary.ranks, [&](const RankReport& rank) { return hosts.contains(rank.host); });
  return std::cmp_equal(on_them, evidence.lateness.stragglers.size()) && !hosts.contains("");
}

void explain_late_compute(const Evidence& evidence, Finding& finding) {
  if (const double ratio = tokens_ratio(evidence); ratio >= larger_batch_ratio) {
    finding.evidence += " Its batches are " + number_text(ratio) + " times as large.";
    finding.advice = "Give every rank the same amount: shard by tokens, or shuffle before sharding.";
    predict_spreading(evidence, finding);
  } else if (fill_their_hosts(evidence)) {
    finding.evidence += " No rank of that host keeps up.";
    finding.advice = "Try the job without that host. If the same ranks are then slow, they have more work: spread it.";
  } else {
    finding.advice = "Look for work that only " + ranks_text(finding.ranks.value_or(std::vector<std::int64_t>{})) +
                     " must do, such as longer inputs or a branch on the rank, and spread "
                     "it. If there is none, suspect the device.";
  }
}

/// If others do the same stage's work in less time, the fault is the rank's. Otherwise it is the stage's.
void explain_late_stage(const Evidence& evidence, const Replay& replay, Finding& finding) {
  if (const auto saved = replay.saved_by_catching_up(evidence.lateness.stragglers)) {
    set_cost(finding, *saved);
    finding.evidence += " Other ranks do the same stage's work in less time.";
    finding.advice = "Replace that device or its host, unless its inputs are longer than the others'.";
  } else {
    set_cost(finding, replay.saved_by_spreading());
    const bool has_replicas = evidence.job.ranks.size() > evidence.layout().pipeline;
    finding.evidence += has_replicas ? " Every rank of its stage is as slow, so that stage has more work." : "";
    finding.advice = "Move layers from that stage to the others, until all take equally long.";
    if (!has_replicas) finding.advice += " If they have equal work already, suspect the device.";
  }
  predict_whole_gain(finding);
}

void name_slower_line(const Evidence& evidence, Finding& finding) {
  const Lateness& lateness = evidence.lateness;
  std::vector<std::size_t> peers;
  for (std::size_t i = 0; i < evidence.job.ranks.size(); ++i) {
    if (!std::ranges::binary_search(lateness.stragglers, i)) peers.push_back(i);
  }
  const auto slower = slower_line(lateness.phase, measured_steps(evidence.job, peers),
                                  measured_steps(evidence.job, {&lateness.worst, 1}));
  if (!slower) return;
  finding.where = slower->line.where;
  finding.evidence += " One line takes " + duration_text(slower->after_ms / 1e3) + " of that phase there, and " +
                      (slower->before_ms > 0 ? duration_text(slower->before_ms / 1e3) : "none") + " on the others.";
}

std::optional<Finding> find_straggler(const Evidence& evidence) {
  const Lateness& lateness = evidence.lateness;
  if (lateness.stragglers.empty()) return std::nullopt;
  const std::vector<std::int64_t> ranks = rank_ids(evidence.job, lateness.stragglers);
  const RankReport& worst = evidence.summary.ranks[lateness.worst];
  const std::string phase{name_of(lateness.phase)};
  Finding finding = job_finding(lateness.phase, lateness.straggler_share);
  finding.ranks = ranks;
  finding.evidence = "Rank " + std::to_string(worst.rank) + (worst.host.empty() ? "" : " on " + worst.host) +
                     " spends " + duration_text(lateness.phase_s) + " a step in " + phase + ", against " +
                     duration_text(lateness.peers_phase_s) + " on the others. " +
                     (ranks.size() > 1 ? "One of them" : "It") + " was last in " +
                     std::to_string(std::llround(lateness.last_steps)) + " of " +
                     std::to_string(std::llround(evidence.lockstep.steps)) + " steps.";
  const bool is_of_stage = evidence.replay && lateness.phase != log::Phase::data;
  if (is_of_stage) explain_late_stage(evidence, *evidence.replay, finding);
  // Stages take turns, so the others may have had to wait anyway.
  if (finding.lost_share < threshold::note_share) {
    evidence.notes.push_back("Rank " + std::to_string(worst.rank) + " is slow in " + phase +
                             ", but the pipeline would gain only " + percent_text(finding.lost_share) + " from that.");
    return std::nullopt;
  }
  finding.headline =
      "The other ranks wait for " + ranks_text(ranks) + ", slow in " + phase + share_text(finding, evidence.job);
  if (lateness.phase == log::Phase::data) {
    explain_late_data(evidence, finding);
  } else if (!is_of_stage) {
    explain_late_compute(evidence, finding);
  }
  if (!is_of_stage) name_slower_line(evidence, finding);  // Stages differ in their lines by nature.
  return finding;
}

bool is_straggler_due_to(const Finding& symptom, const Finding& root, const Evidence& /*evidence*/) {
  return slows_everything(root, symptom) && root.ranks && symptom.ranks &&
         std::ranges::includes(*root.ranks, *symptom.ranks);
}

}  // namespace

const Cause causes::straggler{
    .id = "straggler", .find = find_straggler, .is_symptom_of = is_straggler_due_to, .gain_is_of_whole_job = true};

}  // namespace stepwatch::analysis
