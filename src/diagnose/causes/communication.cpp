// All ranks wait in collectives, and nobody is late.
#include <ranges>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// Under FSDP, `no_sync()` would keep whole gradients in memory, and the parameters would be gathered all the same.
bool suits_no_sync(const Timeline& timeline) { return !timeline.properties.setting("find_unused_parameters").empty(); }

std::optional<Finding> find_missing_no_sync(const Evidence& evidence) {
  const Timeline& timeline = evidence.timeline();
  const auto exchanges = static_cast<double>(timeline.habits.exchanges_an_update);
  if (!suits_no_sync(timeline) || exchanges < 2 || evidence.layout().ranks_a_batch() > 1) return std::nullopt;
  // Ranks that meet less often also wait less for each other's ups and downs.
  const double cost = evidence.measured.phase(log::Phase::communication).share * (1 - (1 / exchanges));
  if (cost < threshold::finding_share || evidence.lockstep.common_wait_share < threshold::finding_share)
    return std::nullopt;
  Finding finding = job_finding(log::Phase::communication, cost);
  finding.headline = "The ranks exchange gradients after every micro-batch" + cost_text(finding, evidence.job);
  finding.evidence =
      "There are " + count_text(exchanges, "exchange") + " for each update, and only the last is needed.";
  finding.advice = "Run the forward and backward of all but the last micro-batch under the model's no_sync().";
  finding.change = {.setting = "no_sync", .from = "false", .to = "true"};
  predict_whole_gain(finding);
  return finding;
}

void advise_ddp(const Evidence& evidence, Finding& finding) {
  using enum log::Phase;
  finding.advice =
      "Exchange half as often: accumulate twice as many batches for each update, all but the last under the model's "
      "no_sync(). That doubles the batch size.";
  const double halved = evidence.measured.phase(communication).share + evidence.measured.phase(optimizer).share;
  predict(finding, speedup_without(halved / 2));
}

std::string fsdp_advice(const ProcessProperties& process, const std::string& keep_parameters, std::string advice,
                        const std::string& precision_policy) {
  if (process.is_set("reshard_after_forward")) {
    advice.insert(0, "If the memory allows, " + keep_parameters + ", so that backward gathers nothing again. ");
  }
  if (process.setting("dtype") == "float32" && !process.is_set("mixed_precision")) {
    advice += " " + precision_policy + "(param_dtype=torch.bfloat16) halves the bytes.";
  }
  return advice;
}

/// Empty if it has no levers of its own.
std::string advice_for_stack(const Evidence& evidence, const CollectiveTime& costliest) {
  const ProcessProperties& process = evidence.properties();
  const std::string_view sharding = process.sharding;
  if (costliest.group == "tensor" || costliest.group == "context") {
    return "Split each layer among fewer ranks, all on one host, and give the others batches of their own.";
  }
  if (evidence.layout().pipeline > 1 && is_point_to_point(costliest.kind)) {
    return "Put neighbouring stages on one host, or cut the model where its activations are smaller.";
  }
  if (sharding == "fsdp2") {
    return fsdp_advice(process, "pass reshard_after_forward=False",
                       "Accumulate, with set_requires_gradient_sync(False) for all but the last micro-batch.",
                       "MixedPrecisionPolicy");
  }
  if (sharding == "fsdp1") {
    return fsdp_advice(process, "use ShardingStrategy.SHARD_GRAD_OP", "Put more samples into each micro-batch.",
                       "MixedPrecision");
  }
  if (sharding == "zero3") {
    return "If the memory allows, use ZeRO stage 2, which gathers the parameters once for each update. Or raise "
           "train_micro_batch_size_per_gpu.";
  }
  if (sharding == "zero2") {
    return "Raise train_micro_batch_size_per_gpu. If the memory allows, use ZeRO stage 1, which exchanges gradients "
           "only once for each update, and raise gradient_accumulation_steps.";
  }
  return sharding == "zero1" ? "Exchange less often: raise gradient_accumulation_steps." : "";
}

void advise_fewer_exchanges(const Evidence& evidence, Finding& finding) {
  const std::vector<CollectiveTime>& collectives = evidence.summary.parallelism.collectives;
  const CollectiveTime costliest = collectives.empty() ? CollectiveTime{} : collectives.front();
  finding.advice = advice_for_stack(evidence, costliest);
  const bool may_be_ddp = collectives.empty() || costliest.kind == log::CollectiveKind::all_reduce;
  if (finding.advice.empty() && may_be_ddp && suits_no_sync(evidence.timeline())) advise_ddp(evidence, finding);
  if (finding.advice.empty()) {
    finding.advice =
        "Halve the traffic a sample: put twice the samples into each exchange, with a larger batch. If the step has "
        "other fixed costs, that gains more than this.";
    predict(finding, speedup_without(finding.lost_share / 2));
  }
  const bool has_nccl = costliest.backend.empty() ? evidence.summary.has_device_time
                                                  : costliest.backend.find("nccl") != std::string::npos &&
                                                        evidence.properties().setting("device") != "cpu";
  if (has_nccl) finding.advice += " NCCL_DEBUG=INFO shows whether the fastest network is in use.";
}

std::string split_text(const Evidence& evidence) {
  constexpr std::size_t max_told = 3;
  const double all = evidence.summary.figures.measured.value_or(Measured{}).phase(log::Phase::communication).share;
  std::string text;
  for (const CollectiveTime& part : evidence.summary.parallelism.collectives | std::views::take(max_told)) {
    if (part.share <= threshold::note_share * all) break;
    text += (text.empty() ? " Of all waiting, " : ", ") + percent_text(part.share / all) +
            (text.empty() ? " is in " : " in ") + collective_text(part.kind, part.group);
  }
  return text.empty() ? text : text + ".";
}

/// Empty if the waits are known to be the network's.
std::string_view other_reason(const Evidence& evidence) {
  if (!evidence.job.missing_ranks.empty()) return "a rank that is missing";
  return evidence.layout().pipeline > 1 && !evidence.replay ? "the pipeline to fill and drain" : "";
}

std::optional<Finding> find_communication(const Evidence& evidence) {
  if (auto finding = find_missing_no_sync(evidence)) return finding;
  const double cost = evidence.lockstep.common_wait_share - (evidence.replay ? evidence.replay->bubble_share() : 0);
  if (cost < threshold::necessary_work_share) return std::nullopt;
  if (const std::string_view reason = other_reason(evidence); !reason.empty()) {
    evidence.notes.push_back("All recorded ranks wait for " + percent_text(cost) +
                             " of the run: for the network, or for " + std::string{reason} + ".");
    return std::nullopt;
  }
  Finding finding = job_finding(log::Phase::communication, cost);
  const double step_s = evidence.lockstep.seconds / evidence.lockstep.steps;
  finding.headline = "All ranks wait for the exchange itself" + cost_text(finding, evidence.job);
  finding.evidence = "Even the last rank to arrive waits " + duration_text(cost * step_s) + " in each step of " +
                     duration_text(step_s) + (evidence.replay ? ", besides the pipeline's bubble." : ".") +
                     split_text(evidence);
  advise_fewer_exchanges(evidence, finding);
  return finding;
}

/// In a pipeline of the job's own, a late stage makes even the last rank wait.
bool is_communication_due_to(const Finding& symptom, const Finding& root, const Evidence& /*evidence*/) {
  if (symptom.change) return false;  // Surplus exchanges were counted.
  return root.cause == &causes::straggler || root.cause == &causes::imbalance || slows_everything(root, symptom);
}

}  // namespace

const Cause causes::communication{.id = "communication",
                                  .find = find_communication,
                                  .is_symptom_of = is_communication_due_to,
                                  .place = Cause::Place::caller};

}  // namespace stepwatch::analysis
