// The job waits for batches, and whoever makes them is asleep.
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"

namespace stepwatch::analysis {
namespace {

std::optional<Finding> find_input_io(const Evidence& evidence) {
  const InputProfile& input = evidence.input;
  if (!input.waits_because(InputProfile::Reason::sleeping)) return std::nullopt;
  Finding finding = job_finding(log::Phase::data, input.waiting_share);
  finding.headline = "The job waits for batches to be read" + share_text(finding, evidence.job);
  finding.evidence = input.waiting_text("asleep", 1 - input.busy_share) + ", as on storage or a network.";

  const std::string faster_storage = "copy the data to faster storage";
  if (!input.loader) {
    finding.advice = input.prefetching_text(
        "read ahead in parallel with training. If the batches come from other threads or processes, look at what those "
        "do.");
  } else if (input.has_rare_stalls()) {
    finding.advice = "More workers won't hide such stalls. Instead " + faster_storage +
                     ", or have the dataset read its next file ahead of time.";
  } else if (input.loader->workers == 0 && input.has_quick_batches()) {
    finding.advice = "Taking so quick a batch over from a worker would cost as much. Instead " + faster_storage + ".";
  } else if (const std::uint64_t workers = input.workers_needed(); workers > input.loader->workers) {
    advise_workers(input, workers, finding);
    finding.advice += ": workers that sleep need no cores. That won't help if the storage is saturated.";
  } else {
    finding.advice = "With num_workers at " + std::to_string(input.loader->workers) + ", more won't help. Instead " +
                     faster_storage + ".";
  }
  return finding;
}

}  // namespace

const Cause causes::input_io{.id = "input_io",
                             .find = find_input_io,
                             .is_symptom_of = is_uneven_input,
                             .place = Cause::Place::line,
                             .is_about_input = true};

}  // namespace stepwatch::analysis
