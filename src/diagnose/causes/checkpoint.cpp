// Training waits while checkpoints are written.
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// At the advised interval, saving takes this share: a lost checkpoint costs more than that.
constexpr double advised_checkpoint_share = 0.05;

std::optional<Finding> find_checkpoint(const Evidence& evidence) {
  constexpr PeriodicTask task{.phase = log::Phase::checkpoint,
                              .min_share = threshold::finding_share,
                              .advised_share = advised_checkpoint_share,
                              .headline = "Training waits for checkpoints to be written",
                              .verb = "Save",
                              .setting = "checkpoint_interval",
                              .lightning_setting = "every_n_train_steps",
                              .transformers_setting = "save_steps"};
  auto finding = periodic_finding(task, evidence);
  if (!finding) return std::nullopt;
  finding->advice += ". Or leave out what doesn't change, or save in the background";
  finding->advice +=
      evidence.properties().versions.contains("keras") ? "." : " with torch.distributed.checkpoint.async_save.";
  return finding;
}

}  // namespace

const Cause causes::checkpoint{.id = "checkpoint", .find = find_checkpoint, .place = Cause::Place::caller};

}  // namespace stepwatch::analysis
