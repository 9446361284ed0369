// The job waits for batches, and whoever makes them, or hands them over, is computing.
#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// Calling a dataset that only indexes tensors, and collating, take less than this for a sample. No decoder does.
constexpr double max_indexing_s = 20e-6;

constexpr const char* in_one_go =
    "Make each batch in one go instead of sample by sample, as by slicing tensors in memory.";

/// Whether the samples are ready in memory, so that all the work is putting them together.
bool only_collates(const Evidence& evidence) {
  const InputProfile& input = evidence.input;
  if (!input.loader || input.batches_per_step <= 0) return false;
  const auto is_loading = [](const Charge& charge) { return charge.phase == log::Phase::data; };
  const auto is_torchs = [&](const Charge& charge) {
    const log::Site& site = *charge.site;
    return is_loading(charge) &&
           (site.callee == log::batching || log::code_of(site.file, site.function).owner == log::Code::Owner::torch);
  };
  const double sample_s = input.batch_work_s() / static_cast<double>(input.loader->batch_size.value_or(1));
  return sample_s < max_indexing_s ||
         evidence.share_of(is_torchs) > threshold::main_reason_share * evidence.share_of(is_loading);
}

void explain_quick_batches(const Evidence& evidence, std::uint64_t workers, Finding& finding) {
  const InputProfile& input = evidence.input;
  const double hand_over_s =
      input.hand_over_share > 0 ? input.hand_over_share * input.batch_wait_s() : threshold::hand_over_s;
  finding.evidence = "A step takes " + duration_text(input.step_s) + ", and the wait for a batch " +
                     duration_text(input.batch_wait_s()) + ". Taking one over from a worker costs about " +
                     duration_text(hand_over_s) + ".";
  if (workers == 0) {
    finding.headline = "The job waits for batches to be put together" + share_text(finding, evidence.job);
    finding.advice = std::string{"Leave num_workers at 0. "} + in_one_go;
  } else {
    finding.headline = "The job waits for batches to be handed over" + share_text(finding, evidence.job);
    finding.advice = "Use larger batches, with fewer tensors in each. If samples are quick to make, try num_workers=0.";
    finding.speedup.reset();  // The run doesn't show what making them costs.
  }
}

std::optional<Finding> find_input_cpu(const Evidence& evidence) {
  const InputProfile& input = evidence.input;
  const bool is_hand_over = input.waits_because(InputProfile::Reason::handing_over);
  if (!is_hand_over && !input.waits_because(InputProfile::Reason::computing)) return std::nullopt;
  Finding finding = job_finding(log::Phase::data, input.waiting_share);
  if (input.loader && (is_hand_over || (input.has_quick_batches() && !input.has_rare_stalls()))) {
    explain_quick_batches(evidence, input.loader->workers, finding);
    return finding;
  }
  const bool collates = !input.has_rare_stalls() && only_collates(evidence);
  finding.headline = std::string{"The job waits for batches to be "} + (collates ? "put together" : "prepared") +
                     share_text(finding, evidence.job);
  finding.evidence = input.waiting_text("computing", input.busy_share) + ".";

  const std::string do_less =
      collates ? in_one_go : "Do the dataset's costly work once, ahead of training, and keep the results.";
  const std::uint64_t spare_cores = input.cores_per_rank - 1;  // The training loop keeps one.
  const std::uint64_t workers = std::min(input.workers_needed(), spare_cores);
  if (!input.loader) {
    finding.advice = input.prefetching_text("prepare the batches ahead of time, in other processes.");
  } else if (input.has_rare_stalls()) {
    finding.advice = "More workers won't hide such stalls. " + do_less;
  } else if (collates && workers < input.workers_needed()) {
    finding.advice = "The samples need no decoding. " + do_less;
  } else if (workers > input.loader->workers) {
    advise_workers(input, workers, finding);
    finding.advice += workers < input.workers_needed() ? ". There are no cores for more." : ".";
    if (collates) finding.advice += " The samples need no decoding, so slicing tensors in memory may do as well.";
  } else {
    finding.advice = "With " + count_text(input.cores_per_rank, "core") + " a rank, raising num_workers from " +
                     std::to_string(input.loader->workers) + " won't help. " + do_less;
  }
  return finding;
}

}  // namespace

const Cause causes::input_cpu{.id = "input_cpu",
                              .find = find_input_cpu,
                              .is_symptom_of = is_uneven_input,
                              .place = Cause::Place::line,
                              .is_about_input = true};

}  // namespace stepwatch::analysis
