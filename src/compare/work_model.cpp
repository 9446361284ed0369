#include "compare/work_model.hpp"

#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "base/spill_vector.hpp"

namespace stepwatch::analysis {
namespace {

/// A measure that varies by less than this share of its size, beyond what those before it do, differs by rounding.
constexpr double min_own_variation = 1e-6;
/// A step with more say than this in its own fitted time has work like no other, and a stall in it would be hidden.
constexpr double max_leverage = 0.99;

/// A series of length 1 that sums to zero, made of the measures less their means.
struct WorkAxis {
  SpillVector<double> values;
  StepWork makeup{};
};

double dot_of(std::span<const double> one, std::span<const double> other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

void add_multiple(double factor, std::span<const double> of, std::span<double> to) {
  for (std::size_t i = 0; i < to.size(); ++i) to[i] += factor * of[i];
}

/// At right angles to each other, by Gram and Schmidt's method.
std::vector<WorkAxis> axes_of(std::span<const StepWork> work, const StepWork& mean) {
  std::vector<WorkAxis> axes;
  for (std::size_t measure = 0; measure < mean.size(); ++measure) {
    WorkAxis axis;
    axis.makeup[measure] = 1;
    axis.values.reserve(work.size());
    for (const StepWork& step : work) axis.values.push_back(step[measure] - mean[measure]);
    for (const WorkAxis& earlier : axes) {
      const double along = dot_of(axis.values, earlier.values);
      add_multiple(-along, earlier.values, axis.values);
      add_multiple(-along, earlier.makeup, axis.makeup);
    }
    const double length = std::sqrt(dot_of(axis.values, axis.values));
    if (length <= min_own_variation * mean[measure] * std::sqrt(static_cast<double>(work.size()))) continue;
    for (double& value : axis.values) value /= length;
    for (double& part : axis.makeup) part /= length;
    axes.push_back(std::move(axis));
  }
  return axes;
}

/// A fit also takes up some of the noise, and this puts that back.
std::optional<Variance> noise_beside(std::span<const WorkAxis> axes, SpillVector<double> residuals) {
  for (std::size_t i = 0; i < residuals.size(); ++i) {
    double leverage = 0;
    for (const WorkAxis& axis : axes) leverage += axis.values[i] * axis.values[i];
    if (leverage > max_leverage) return std::nullopt;
    residuals[i] /= 1 - leverage;  // As if the step had been left out of the fit.
  }
  const auto noise = variance_of_sum(residuals);
  if (!noise) return std::nullopt;
  // Work that changes slowly, as in batches sorted by length, takes up the very waves that noise is read from.
  double kept_share = 1;
  for (const WorkAxis& axis : axes) {
    kept_share -= variance_of_sum(axis.values).value_or(Variance{}).value / static_cast<double>(residuals.size());
  }
  if (noise->freedom * kept_share < 1) return std::nullopt;
  return Variance{.value = noise->value / kept_share, .freedom = noise->freedom * kept_share};
}

}  // namespace

double WorkModel::time_for(const StepWork& work) const { return 1 + dot_of(slope, work) - dot_of(slope, mean); }

WorkModel fit_work_model(std::span<const double> time_shares, std::span<const StepWork> work) {
  const auto steps = static_cast<double>(work.size());
  WorkModel model;
  for (const StepWork& step : work) add_multiple(1 / steps, step, model.mean);
  SpillVector<double> residuals(time_shares.begin(), time_shares.end());
  const double mean_share = std::reduce(residuals.begin(), residuals.end()) / steps;
  for (double& residual : residuals) residual -= mean_share;
  const std::vector<WorkAxis> axes = axes_of(work, model.mean);
  for (const WorkAxis& axis : axes) {
    const double along = dot_of(residuals, axis.values);
    add_multiple(-along, axis.values, residuals);
    add_multiple(along * steps, axis.makeup, model.slope);
  }
  model.noise = noise_beside(axes, std::move(residuals));
  return model;
}

}  // namespace stepwatch::analysis
