// Counts a step's samples and tokens in what its model was given. docs/reference/report.md has the rules.
#pragma once

#include <cstdint>
#include <optional>

#include "timeline/work.hpp"

namespace stepwatch::analysis {

class InputCounter {
 public:
  struct Counted {
    Counts counts;
    bool is_text = false;
  };

  /// Takes the forwards of training, in order.
  void add(const Work& forward);
  Counted end_step();

 private:
  void end_micro_batch();

  std::optional<Work> first_;           ///< Of the micro-batch that is under way.
  std::optional<std::uint64_t> model_;  ///< The module that the step began with.
  Counted counted_;
  bool is_first_step_ = true;
  bool has_given_up_ = false;
};

}  // namespace stepwatch::analysis
