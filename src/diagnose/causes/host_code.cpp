// The job's own code, outside the model, takes the time.
#include <algorithm>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/scope_blame.hpp"
#include "diagnose/thresholds.hpp"
#include "measure/lines/excesses.hpp"
#include "measure/sites.hpp"

namespace stepwatch::analysis {
namespace {

/// Fewer samples of the stack could all fall on a line that hardly matters.
constexpr std::size_t min_site_samples = 5;
/// A backward pass takes two or three times as long as its forward.
constexpr double max_backward_ratio = 5;

/// Work that the GPU does in `other` isn't the host's, and the host costs nothing while the GPU is busy.
double host_cost(const Evidence& evidence) {
  double other_s = 0;
  double on_device_s = 0;
  for (const Rank& rank : evidence.job.ranks) {
    for (const auto& [timeline, warmup, origin_ns] : rank.processes) {
      for (std::size_t i = warmup; i < std::min(timeline.other_on_device_s.size(), timeline.steps.size()); ++i) {
        other_s += timeline.steps[i].phase_s[index_of(log::Phase::other)];
        on_device_s += timeline.other_on_device_s[i];
      }
    }
  }
  const double cost = evidence.cost(log::Phase::other) * (other_s > 0 ? 1 - (on_device_s / other_s) : 1);
  return std::min(cost, gpu_idle_share(evidence));
}

SiteProfile sites_in_other(const Evidence& evidence) {
  SiteProfile sites;
  for (const std::size_t index : ranks_heavy_in(evidence.summary, log::Phase::other)) {
    for (const auto& [timeline, warmup, origin_ns] : evidence.job.ranks[index].processes) {
      sites.add({.timeline = &timeline, .first = warmup, .end = timeline.steps.size()});
    }
  }
  return sites;
}

bool loads_on_another_thread(const Summary& summary) {
  const std::vector<ScopeNode>& scopes = summary.scopes.background;
  return std::ranges::find(scopes, log::Phase::data, &ScopeNode::phase) != scopes.end();
}

Finding host_finding(const Evidence& evidence, double share) {
  Finding finding = phase_finding(log::Phase::other, evidence);
  set_cost(finding, share);
  finding.headline = "The job's own code runs outside the model" + cost_text(finding, evidence.job);
  return finding;
}

/// So that `healthy` isn't taken for more than it says.
void note_other(const Evidence& evidence, double cost, const SiteProfile& sites) {
  using enum log::Site::Work;
  if (cost < threshold::necessary_work_share) return;
  double explained_s = 0;  // By other causes.
  for (const ChargedExcess& part : excesses_of(evidence.charges)) {
    explained_s += part.charge->phase == log::Phase::other ? part.seconds : 0;
  }
  const double awaiting_threads = evidence.share_of([](const Charge& charge) {
    return charge.phase == log::Phase::other && charge.origin == log::Origin::thread && charge.asleep_s == 0;
  });
  const bool is_explained =
      evidence.charges.share(explained_s) + awaiting_threads > threshold::main_reason_share * cost;
  if (is_explained && !loads_on_another_thread(evidence.summary)) return;
  const ScopeTrees& scopes = evidence.summary.scopes;
  std::string hint = "Scopes around the loop's own code will show where.";
  if (loads_on_another_thread(evidence.summary)) {
    hint = "Batches are loaded on another thread: put a scope named \"data\" around the wait for them.";
  } else if (!scopes.main.empty() || !scopes.timers.empty()) {
    return;
  } else if (evidence.properties().setting("compiler") == "jax" && evidence.model_share() == 0) {
    hint = "JAX runs a step as one program, in the background, so its time is at the line that waits for a result.";
  } else if (sites.samples() >= min_site_samples) {
    const auto functions = sites.functions();
    if (sites.model_share() > threshold::main_reason_share) {
      hint =
          "Most is the model's own arithmetic, outside any call of a module. A scope named \"forward\" around it "
          "counts it as that.";
    } else if (sites.share(training) + sites.share(framework) > threshold::main_reason_share) {
      hint = "Most is the loop's fixed work, such as the loss, clipping and the trainer. Larger batches thin it out.";
    } else if (!functions.empty()) {
      hint = percent_text(functions.front().share) + " of that is at " + functions.front().site.where() + ".";
    }
  }
  evidence.notes.push_back(percent_text(cost) + " of the run is in no known phase. " + hint);
}

/// Only a traced step tells the model's lines from others. Without one, a backward pass that is far too long for the
/// forward shows that some of the model is in `other`.
bool may_be_the_model(const Evidence& evidence) {
  using enum log::Phase;
  const auto seconds = [&evidence](log::Phase phase) { return evidence.measured.phase(phase).seconds; };
  return std::ranges::none_of(evidence.charges.all, &Charge::is_traced) &&
         seconds(backward) > max_backward_ratio * seconds(forward) && seconds(other) < seconds(backward);
}

std::optional<Finding> find_host_code(const Evidence& evidence) {
  using enum log::Phase;
  const double cost = host_cost(evidence);
  if (cost < threshold::finding_share) return std::nullopt;
  const SiteProfile sites = sites_in_other(evidence);
  const Summary& summary = evidence.summary;
  // Without both, `other` holds the model itself, or batches that another thread loads.
  const bool knows_the_rest = evidence.measured.phase(forward).seconds > 0 &&
                              evidence.measured.phase(backward).seconds > 0 && summary.unknown_phases.empty();
  if (knows_the_rest && sites.samples() == 0 && cost >= threshold::necessary_work_share &&
      !summary.scopes.main.empty()) {
    return finding_by_scope(evidence, host_finding(evidence, cost));
  }
  const auto functions = sites.functions();
  const double own_share = cost * sites.share(log::Site::Work::own);
  if (!knows_the_rest || may_be_the_model(evidence) || sites.samples() < min_site_samples || functions.empty() ||
      own_share < threshold::finding_share || cost * functions.front().share < threshold::note_share) {
    note_other(evidence, cost, sites);
    return std::nullopt;
  }

  Finding finding = host_finding(evidence, own_share);
  const log::Site& site = functions.front().site;
  finding.speedup = speedup_without(cost * functions.front().share);
  finding.where = site.where();
  finding.evidence = site.function + " takes " +
                     duration_text(cost * functions.front().share * evidence.measured.step_ms.mean / 1e3) +
                     " a step, most of all at " + site.file + ":" + std::to_string(site.line) +
                     (site.callee.empty() ? "" : ", in " + site.callee) + " (" + count_text(sites.samples(), "sample") +
                     " of the stack).";
  for (const SiteProfile::Function& next : std::span{functions}.subspan(1)) {
    if (cost * next.share < threshold::note_share) break;
    finding.evidence += " " + percent_text(cost * next.share) + " is at " + next.site.where() + ".";
  }
  if (!evidence.gpus.empty() && gpu_idle_share(evidence) == 1) {
    finding.evidence += " It may be waiting for the GPU, whose utilisation is unknown.";
  }
  finding.advice =
      loads_on_another_thread(summary)
          ? "If that is the wait for batches, which another thread loads, put a scope named \"data\" around it. "
            "Otherwise run it less often, or in another process."
          : "Give " + site.function +
                "'s slow part less to do, as by working on whole batches. If training doesn't depend on it, run it "
                "only now and then.";
  return finding;
}

}  // namespace

const Cause causes::host_code{.id = "host_code", .find = find_host_code, .is_symptom_of = is_due_to_fresh_memory};

}  // namespace stepwatch::analysis
