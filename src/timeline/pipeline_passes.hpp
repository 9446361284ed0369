// The passes that a pipeline's stage makes over its micro-batches, in their order and with their lengths.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "log/event.hpp"

namespace stepwatch::analysis {

/// From its beginning to that of the next, such as for the loss, but without the waits for other stages and replicas.
struct PipelinePass {
  log::MicroBatch of;
  float seconds = 0;
};

struct StepPasses {
  std::size_t step = 0;
  std::vector<PipelinePass> passes;
};

class PassCollector {
 public:
  /// Where no hook marks the micro-batches, the passes are the forwards and backwards of the rank's one `stage`. In a
  /// trace, each of those is a pass. In a recording, one lasts until the next wait.
  PassCollector(std::uint16_t stage, bool is_imported) : stage_(stage), is_imported_(is_imported) {}

  /// Takes the events of the training thread's steps, in order, as they are placed. `waits_within_stage` says whether a
  /// wait is now for ranks that share the stage's work.
  void add(const log::Event& event, std::size_t step, bool waits_within_stage);
  /// Of a long run, every so many steps. That stride is a power of two, so all ranks have some steps in common.
  std::vector<StepPasses> finish() &&;

 private:
  void begin_pass(log::MicroBatch pass);
  void add_model_edge(log::MicroBatch::Pass pass, bool is_begin);
  void end_step();

  std::uint16_t stage_;
  bool is_imported_;
  bool is_marked_ = false;
  std::vector<StepPasses> kept_;
  std::size_t kept_passes_ = 0;
  std::size_t stride_ = 1;

  StepPasses current_;
  double trailing_s_ = 0;  ///< Since the latest forward or backward ended. It counts if another follows.
  bool has_waited_ = false;
  int open_waits_ = 0;
  int open_passes_ = 0;
  std::int64_t since_ns_ = 0;
};

}  // namespace stepwatch::analysis
