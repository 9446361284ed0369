#include "trials/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/text.hpp"
#include "diagnose/thresholds.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::trials {
namespace {

using analysis::InputProfile;
using Proposal = std::optional<std::string>;

/// A trial costs little, so it takes less than a finding does. It couldn't show a smaller gain.
constexpr double plausible_share = analysis::threshold::note_share;
/// Operations that are quicker than this on average gain less from threads than it costs to wake them.
constexpr double small_operation_s = 100e-6;
constexpr std::int64_t deeper_prefetch_ratio = 4;
constexpr std::int64_t max_count = 4096;

Proposal true_if(bool is_plausible) { return is_plausible ? Proposal{"true"} : std::nullopt; }

std::uint64_t workers_of(const Observed& seen) { return seen.input.loader ? seen.input.loader->workers : 0; }

bool is_on_gpu(const Observed& seen) { return seen.job.setting("device") == "cuda"; }

Proposal propose_workers(const Observed& seen) {
  const InputProfile& input = seen.input;
  if (!input.loader) return std::nullopt;
  if (input.waiting_share < plausible_share) return input.startup_share < plausible_share ? Proposal{} : "0";
  if (input.reason == InputProfile::Reason::handing_over) return "0";
  if (input.has_quick_batches() && !input.has_rare_stalls()) return "0";
  const std::uint64_t wanted = std::max(input.workers_needed(), input.loader->workers + 1);
  const bool needs_cores = input.reason != InputProfile::Reason::sleeping;
  return std::to_string(needs_cores ? std::min(wanted, input.cores_per_rank) : wanted);
}

Proposal propose_prefetch(const Observed& seen) {
  const auto depth = parse_integer(seen.job.setting("prefetch_factor"));
  if (!depth || seen.input.long_share < plausible_share) return std::nullopt;
  return std::to_string(std::min(*depth, max_count) * deeper_prefetch_ratio);
}

Proposal propose_threads(const Observed& seen) {
  const std::int64_t threads = seen.job.threads.value_or(1);
  const std::int64_t cores = seen.job.cores_per_rank();
  const std::int64_t spare = std::max<std::int64_t>(cores - static_cast<std::int64_t>(workers_of(seen)), 1);
  if (threads > spare) return std::to_string(spare);
  if (seen.job.setting("device") != "cpu" || seen.measured.model_share() < analysis::threshold::necessary_work_share) {
    return std::nullopt;
  }
  const double nodes = seen.job.graph_nodes * std::max(seen.input.batches_per_step, 1.0);
  const bool has_small_operations = seen.measured.model_share() * seen.input.step_s < small_operation_s * nodes;
  if (has_small_operations) return "1";
  // Workers that keep up are idle for much of the time.
  return std::to_string(seen.input.waiting_share < plausible_share && threads < cores ? cores : spare);
}

Proposal propose_persistence(const Observed& seen) {
  return true_if(workers_of(seen) > 0 && seen.input.startup_share >= plausible_share);
}

Proposal propose_pinning(const Observed& seen) { return true_if(is_on_gpu(seen) && seen.input.loader); }

Proposal propose_fusing(const Observed& seen) {
  return true_if(seen.job.optimizer_kind == analysis::OptimizerKind::fusable &&
                 seen.measured.phase(log::Phase::optimizer).share >= plausible_share);
}

Proposal propose_freezing(const Observed& seen) {
  return true_if(seen.measured.phase(log::Phase::gc).share >= plausible_share);
}

Proposal propose_flushing(const Observed& seen) { return true_if(seen.job.denormals.share > 0); }

Proposal propose_no_anomalies(const Observed& seen) {
  return seen.job.anomaly_switch ? Proposal{"false"} : std::nullopt;
}

Proposal propose_tf32(const Observed& seen) {
  return true_if(seen.job.is_native("tf32") && seen.job.setting("dtype") == "float32" &&
                 seen.job.setting("autocast") == "false" &&
                 seen.measured.model_share() >= analysis::threshold::necessary_work_share);
}

using enum Setting::Group;

/// In the order in which they are tried and made.
constexpr auto table = std::to_array<Setting>({
    // One worker can't repeat the samples of an iterable dataset.
    {.name = "num_workers", .group = cores, .propose = propose_workers, .fallback = "1"},
    {.name = "persistent_workers", .words = "true|false", .group = cores, .propose = propose_persistence},
    {.name = "threads", .min_count = 1, .changes_arithmetic = true, .group = cores, .propose = propose_threads},
    {.name = "prefetch_factor", .min_count = 1, .group = cores, .propose = propose_prefetch},
    {.name = "pin_memory", .words = "true|false", .propose = propose_pinning},
    {.name = "detect_anomaly", .words = "false", .propose = propose_no_anomalies},
    {.name = "gradient_checkpointing", .words = "false"},  // Only a finding says that the activations will fit.
    {.name = "fused", .words = "true|false", .changes_arithmetic = true, .propose = propose_fusing},
    {.name = "gc_freeze", .words = "true", .propose = propose_freezing},
    {.name = "flush_denormal", .words = "true", .changes_arithmetic = true, .propose = propose_flushing},
    {.name = "tf32", .words = "true|false", .changes_arithmetic = true, .propose = propose_tf32},
    {.name = "cudnn_benchmark", .words = "true|false", .changes_arithmetic = true},
    {.name = "autocast", .words = "bfloat16|false", .changes_arithmetic = true},
    {.name = "compile", .words = "true", .changes_arithmetic = true, .group = slow_to_start},
});

bool takes(const Setting& setting, std::string_view value) {
  for (std::string_view rest = setting.words; !rest.empty();) {
    if (take_until(rest, '|') == value) return true;
  }
  const auto count = parse_integer(value);
  return setting.words.empty() && count >= setting.min_count && count <= max_count && !value.starts_with('-');
}

/// That of a finding, or else a lever.
std::optional<Change> advised(const Setting& setting, const analysis::Report& report) {
  Changes all;
  for (const analysis::Finding& finding : report.findings) {
    if (finding.change) all.push_back(*finding.change);
  }
  all.insert(all.end(), report.levers.begin(), report.levers.end());
  const auto found = std::ranges::find_if(
      all, [&](const Change& change) { return change.setting == setting.name && takes(setting, change.to); });
  return found == all.end() ? std::nullopt : std::optional{*found};
}

}  // namespace

const Setting& setting_of(const Change& change) { return *std::ranges::find(table, change.setting, &Setting::name); }

Change parse_change(std::string_view text) {
  std::string_view given = text;
  const std::string_view name = take_until(given, '=');
  const auto* const setting = std::ranges::find(table, name, &Setting::name);
  if (setting == table.end()) {
    std::vector<std::string_view> names(table.size());
    std::ranges::transform(table, names.begin(), &Setting::name);
    throw Error(fmt::format("--apply has no setting {}; give one of {}", in_quotes(name), fmt::join(names, ", ")));
  }
  const std::string value = lowercase(given);  // As in Python's True.
  if (!takes(*setting, value)) {
    const std::string remedy = setting->words.empty()
                                   ? fmt::format("{}=N, from {} to {}", name, setting->min_count, max_count)
                                   : fmt::format("{}={}", name, setting->words);
    throw Error("--apply is " + in_quotes(text) + "; give " + remedy);
  }
  return {.setting = std::string{name}, .from = "", .to = value};
}

std::vector<std::string> assignments(const Changes& changes) {
  std::vector<std::string> texts;
  for (const Change& change : changes) texts.push_back(change.setting + "=" + change.to);
  return texts;
}

std::string changes_text(const Changes& changes) { return fmt::format("{}", fmt::join(assignments(changes), " ")); }

bool is_in(Setting::Group group, const Changes& changes) {
  return std::ranges::any_of(changes, [group](const Change& change) { return setting_of(change).group == group; });
}

bool are_rivals(const Changes& one, const Changes& other) {
  return (is_in(cores, one) && is_in(cores, other)) ||
         std::ranges::find_first_of(one, other, {}, &Change::setting, &Change::setting) != one.end();
}

Changes merged(const Changes& changes, const Changes& more) {
  Changes all = changes;
  for (const Change& change : more) {
    const auto same = std::ranges::find(all, change.setting, &Change::setting);
    if (same == all.end()) {
      all.push_back(change);
    } else {
      same->to = change.to;
    }
  }
  std::erase_if(all, [](const Change& change) { return change.to == change.from; });
  std::ranges::sort(all, {}, [](const Change& change) { return &setting_of(change); });
  return all;
}

Changes propose(const analysis::Job& job, const analysis::Report& report) {
  std::vector<std::size_t> ranks(job.ranks.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  const Observed seen{.measured = report.figures.measured.value_or(analysis::Measured{}),
                      .job = job.ranks.front().processes.back().timeline.properties,
                      .input = analysis::profile_input(job, report, ranks)};
  Changes proposals;
  for (const Setting& setting : table) {
    const std::string name{setting.name};
    if (const Proposal to = setting.propose != nullptr ? setting.propose(seen) : std::nullopt) {
      const auto values = report.setup.find(name);
      const std::string opposite = *to == "true" ? "false" : "true";
      const std::string from = values == report.setup.end() ? opposite : *values->second.begin();
      if (from != *to) proposals.push_back({.setting = name, .from = from, .to = *to});
    }
    const auto change = advised(setting, report);
    const auto is_same = [&](const Change& other) { return other.setting == name && other.to == change->to; };
    if (change && std::ranges::none_of(proposals, is_same)) proposals.push_back(*change);
  }
  return proposals;
}

}  // namespace stepwatch::trials
