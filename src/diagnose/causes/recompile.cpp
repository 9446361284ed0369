// torch.compile or JAX goes on compiling after the warm-up.
#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"
#include "diagnose/findings.hpp"
#include "diagnose/thresholds.hpp"

namespace stepwatch::analysis {
namespace {

/// A shorter last batch and the first evaluation each compile once in a healthy job.
constexpr double min_recompiling_steps = 3;

std::optional<Finding> find_recompile(const Evidence& evidence) {
  const double cost = evidence.cost(log::Phase::compile);
  if (cost < threshold::finding_share) return std::nullopt;
  const Occurrences compiles = occurrences_of(log::Phase::compile, evidence);
  const auto new_models = static_cast<double>(evidence.timeline().segment_starts.size());
  const auto steps_a_call = static_cast<double>(evidence.timeline().max_steps_at_once);
  if (compiles.count < min_recompiling_steps * steps_a_call * (new_models + 1)) {
    evidence.notes.push_back("Compiling takes " + percent_text(cost) + " of the run, but in only " +
                             count_text(compiles.count, "step") +
                             ", as for a new model, a last batch or the first evaluation.");
    return std::nullopt;
  }
  Finding finding = phase_finding(log::Phase::compile, evidence);
  finding.step = compiles.first_step;
  const bool is_jax = evidence.properties().setting("compiler") == "jax";
  finding.headline =
      std::string{is_jax ? "JAX" : "torch.compile"} + " keeps compiling" + cost_text(finding, evidence.job);
  finding.evidence = "After the warm-up, " + count_text(compiles.count, "step") + " compiled again, for " +
                     duration_text(compiles.seconds / compiles.count) + " each, from step " +
                     std::to_string(compiles.first_step) + " on.";
  finding.advice =
      is_jax ? "Run with JAX_EXPLAIN_CACHE_MISSES=1 to see what changes. If it is a shape, pad to a few sizes; if a "
               "static argument, pass it as an array; if the function, make it once, outside the loop."
             : "Run with TORCH_LOGS=recompiles to see what changes. If it is a shape, pad to a few sizes or pass "
               "dynamic=True; if a Python number, pass it as a tensor.";
  return finding;
}

}  // namespace

const Cause causes::recompile{.id = "recompile", .find = find_recompile, .place = Cause::Place::caller};

}  // namespace stepwatch::analysis
