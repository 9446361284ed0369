#include <algorithm>
#include <cmath>

#include "measure/charts/step_axis.hpp"

#include "base/statistics.hpp"
#include "base/sweeper.hpp"

namespace stepwatch::analysis {
namespace {

// A page spends under 3 bytes on a value, so these two take 3.3 MB of the 5 that it may have.
constexpr std::size_t max_lateness_values = 420'000;
constexpr std::size_t max_kept_values = 800'000;
/// Of steps times ranks, while they are compared: 32 MB.
constexpr std::size_t max_values_at_once = 8'000'000;

/// Of the steps from `first` up to `end`: by step, then by rank. Unknown for a rank, or a step, that can't be compared.
std::vector<float> late_ms_of(const AttemptOnAxis& attempt, std::size_t first, std::size_t end, std::size_t ranks) {
  std::vector late_ms((end - first) * ranks, unknown_value);
  if (attempt.common == nullptr) return late_ms;
  for (const Member& member : attempt.common->members) {
    for (std::size_t step = first; step < end; ++step) {
      const auto compared = attempt.compared(step);
      if (!compared) continue;
      late_ms[((step - first) * ranks) + member.rank_index] = 1e3F * work_of(attempt.common->phases(member, *compared));
    }
  }
  std::vector<double> work_ms;
  for (std::size_t row = 0; row < late_ms.size(); row += ranks) {
    const std::span of_step = std::span{late_ms}.subspan(row, ranks);
    work_ms.clear();
    std::ranges::copy_if(of_step, std::back_inserter(work_ms), [](float ms) { return !std::isnan(ms); });
    if (work_ms.empty()) continue;
    const std::size_t middle = (work_ms.size() - 1) / 2;
    select_nth(work_ms, middle);
    for (float& ms : of_step) ms = std::max(ms - static_cast<float>(work_ms[middle]), 0.0F);  // NaN stays.
  }
  return late_ms;
}

LatenessMap lateness_map_of(std::span<const AttemptOnAxis> attempts, std::size_t ranks, const Charts& charts) {
  LatenessMap map;
  map.binning = binning_of(charts.steps, std::min(max_lateness_values / ranks, charts.binning.count));
  if (map.binning.width > 1) {
    map.binning = binning_of(charts.steps, std::min(max_lateness_values / (2 * ranks), charts.binning.count));
  }
  const std::size_t cells = map.binning.count * ranks;
  map.mean_ms.resize(cells);
  map.worst_ms.resize(cells, unknown_value);
  std::vector<float> counts(cells);
  for (const AttemptOnAxis& attempt : attempts) {
    const std::size_t block = std::clamp<std::size_t>(max_values_at_once / ranks, 1, steps_a_block);
    for (std::size_t first = 0; first < attempt.range.steps; first += block) {
      const std::size_t end = std::min(first + block, attempt.range.steps);
      const std::vector<float> late_ms = late_ms_of(attempt, first, end, ranks);
      for (std::size_t step = first; step < end; ++step) {
        std::size_t cell = (attempt.range.place + step) / map.binning.width * ranks;
        for (const float ms : std::span{late_ms}.subspan((step - first) * ranks, ranks)) {
          if (!std::isnan(ms)) {
            map.mean_ms[cell] += ms;
            map.worst_ms[cell] = std::max(ms, map.worst_ms[cell]);  // Anything replaces NaN.
            ++counts[cell];
          }
          ++cell;
        }
      }
    }
  }
  for (std::size_t i = 0; i < cells; ++i) map.mean_ms[i] = counts[i] > 0 ? map.mean_ms[i] / counts[i] : unknown_value;
  if (map.binning.width == 1) map.worst_ms.clear();
  return map;
}

std::vector<std::size_t> places_to_keep(std::size_t ranks, const Charts& charts) {
  const std::size_t room = max_kept_values / (ranks * (charts.phases.size() + 1));
  const std::size_t group = binning_of(charts.bins.size(), room).width;
  std::vector<std::size_t> places;
  for (std::size_t first = 0; first < charts.bins.size(); first += group) {
    const auto bins = std::span{charts.bins}.subspan(first, std::min(group, charts.bins.size() - first));
    places.push_back(std::ranges::max(bins, {}, &StepBin::longest_ms).longest_place);
  }
  places.insert(places.end(), charts.slowest_places.begin(), charts.slowest_places.end());
  std::ranges::sort(places);
  places.erase(std::ranges::unique(places).begin(), places.end());
  return places;
}

KeptSteps kept_steps_of(std::span<const AttemptOnAxis> attempts, std::size_t ranks, const Charts& charts) {
  KeptSteps kept;
  kept.places = places_to_keep(ranks, charts);
  for (const log::Phase phase : charts.phases) {
    kept.phase_ms[index_of(phase)].resize(kept.places.size() * ranks, unknown_value);
  }
  for (std::size_t i = 0; i < kept.places.size(); ++i) {
    note_jump(charts.binning.width * sizeof(Step));
    const AttemptOnAxis& attempt = attempt_at(attempts, kept.places[i]);
    const std::size_t step = kept.places[i] - attempt.range.place;
    kept.numbers.push_back(attempt.lead().number(step));
    for (const Member& member : attempt.members) {
      const auto index = attempt.alignment.index(member, step);
      if (!index) continue;
      const StepPhases& phase_s = member.process->timeline.steps[*index].phase_s;
      for (const log::Phase phase : charts.phases) {
        kept.phase_ms[index_of(phase)][(i * ranks) + member.rank_index] = 1e3F * phase_s[index_of(phase)];
      }
    }
    if (ranks > 1) std::ranges::copy(late_ms_of(attempt, step, step + 1, ranks), std::back_inserter(kept.late_ms));
  }
  return kept;
}

}  // namespace

void add_rank_charts(std::span<const AttemptOnAxis> attempts, const Summary& summary, Charts& charts) {
  const std::size_t ranks = summary.ranks.size();
  if (ranks > 1) charts.lateness = lateness_map_of(attempts, ranks, charts);
  charts.kept = kept_steps_of(attempts, ranks, charts);
}

}  // namespace stepwatch::analysis
