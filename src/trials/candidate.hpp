// What the trials so far say about one set of changes. docs/reference/try.md has the method.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trials/trial.hpp"

namespace stepwatch::trials {

/// Less isn't worth an edit, and is within what one machine's runs differ by.
inline constexpr double min_speedup = 1.05;
/// For the low end of an interval. Several candidates are each looked at several times, and 1 would let noise through.
inline constexpr double min_sure_speedup = 1.025;

struct SpeedupBounds {
  double low = 0;
  double high = 0;
};

/// Such as compiling.
struct OneOffCost {
  double seconds = 0;
  std::optional<double> steps_to_earn;  ///< Nothing if the steps are no quicker.
};

struct Candidate {
  Changes changes;
  std::size_t runs = 0;
  Trial::End end = Trial::End::measured;  ///< Of its first trial that wasn't measured, if that counts against it.
  std::string reason;

  // If it was measured.
  double speedup = 0;
  std::optional<SpeedupBounds> interval;  ///< Nothing with only one run a side.
  LossComparison loss;
  std::optional<OneOffCost> one_off;
  std::vector<analysis::Applied> applied;

  [[nodiscard]] bool is_measured() const { return end == Trial::End::measured; }
  [[nodiscard]] bool changes_arithmetic() const;
  /// By its nature, or as the losses show.
  [[nodiscard]] bool changes_numerics() const;
  /// It ran, and its losses are in order. Only a change of the arithmetic needs them to be known.
  [[nodiscard]] bool is_sound() const;
  [[nodiscard]] bool clearly_helps() const {
    return is_sound() && speedup >= min_speedup && interval && interval->low > min_sure_speedup;
  }
};

/// The trials that are so much slower than their like that their times are left out.
std::size_t count_disturbed(std::span<const Trial> trials);

/// Against the baselines that ran around and between its own trials. `trials` starts with one, and has some of it.
Candidate judge(std::span<const Trial> trials, const Changes& changes);

}  // namespace stepwatch::trials
