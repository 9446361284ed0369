// From the timings of a loader's stages to the one that limits it.
#pragma once

#include <string>
#include <vector>

namespace stepwatch::tuner {

/// Times are for one item: a sample, or a loader's batch.
struct Stage {
  std::string label;
  double mean_s = 0;
  double p5_s = 0;
  double p95_s = 0;
};

struct Stages {
  Stage dataset;
  Stage mapper;                ///< With the dataset.
  std::vector<Stage> loaders;  ///< With several numbers of workers.
  Stage configured;            ///< The one of those that the user asked for.
  Stage without_transfer;
  std::vector<Stage> ranks;  ///< All at once.
  int workers = 0;
  int batch_size = 1;
};

struct StageReport {
  std::string limiting_stage;  ///< dataset, mapper, ipc or distributed.
  std::string text;
};

StageReport report_stages(const Stages& stages);

}  // namespace stepwatch::tuner
