// Whether a change leaves training as it was, by the loss of each backward pass.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace stepwatch::trials {

using Losses = std::vector<double>;

struct LossComparison {
  /// The worst is last.
  enum class Kind : std::uint8_t {
    same,
    rounded,         ///< They differ step by step, but only in their last digits.
    irreproducible,  ///< They are alike on average, and the baseline's own runs differ too.
    alike,           ///< They are alike on average, as with other random numbers.
    unknown,
    diverged,
  };

  Kind kind = Kind::unknown;
  double max_difference = 0;  ///< Relative, if they are only rounded.
};

/// `baselines` is not empty.
LossComparison compare_losses(std::span<const Losses> baselines, const Losses& changed);

}  // namespace stepwatch::trials
