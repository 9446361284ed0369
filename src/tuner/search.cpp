#include "tuner/search.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tuner/bottleneck.hpp"
#include "tuner/thresholds.hpp"

namespace stepwatch::tuner {
namespace {

constexpr int default_prefetch = 2;

int rounded_up(double count) { return static_cast<int>(std::ceil(std::min(count, 1e6))); }

class Search {
 public:
  Search(const TuningRequest& request, TrialRunner& runner) : request_{request}, runner_{runner} {}

  std::optional<SearchResult> run() {
    if (!runner_.measure({})) runner_.measure(with_workers(1));
    if (history().trials.empty()) return std::nullopt;
    runner_.check_stream_for_cache();
    explore();
    if (!confirm()) {
      explore();
      confirm();
    }
    return SearchResult{.setting = choice(), .is_noisy = was_noisy_};
  }

 private:
  [[nodiscard]] const TrialHistory& history() const { return runner_.history(); }
  [[nodiscard]] double rate(const Setting& setting) const { return history().rate(setting).value_or(0); }
  [[nodiscard]] Setting given() const { return request_.given.unpinned(); }

  /// The cheapest setting that reaches the goal.
  [[nodiscard]] Setting choice() const {
    const double needed = target_rate();
    for (const Setting& setting : candidates()) {
      if (rate(setting) >= needed) return setting;
    }
    return history().trials.front().plan.setting;  // Nothing fits in memory, but this did run.
  }

  /// This rank's cores, or as many more as will only sleep meanwhile.
  [[nodiscard]] int max_workers() const {
    if (request_.sharding == Sharding::duplicated) return 1;
    int max = request_.host.cpus_per_rank();
    const BatchCost cost = batch_cost(history());
    const double total_s = cost.computing_s + cost.asleep_s;
    if (cost.asleep_s > threshold::sleeping_share * total_s) {
      const int filling = rounded_up(max * total_s / std::max(cost.computing_s, 1e-9));
      max = std::max(max, std::min(filling, threshold::max_sleeping_workers));
    }
    return static_cast<int>(std::min<std::int64_t>(max, history().epoch_batches.value_or(max)));
  }

  static Setting with_workers(int workers, int prefetch = default_prefetch) {
    return {.workers = workers, .prefetch = prefetch, .persistent = true};
  }

  [[nodiscard]] std::vector<Setting> candidates() const {
    std::vector<Setting> settings = history().settings();
    const int max = max_workers();
    std::erase_if(settings, [&](const Setting& setting) { return setting.workers > max || !runner_.fits(setting); });
    return settings;
  }

  [[nodiscard]] Setting best() const {
    Setting found;
    for (const Setting& setting : candidates()) {
      if (rate(setting) > rate(found)) found = setting;
    }
    return found;
  }

  [[nodiscard]] bool loader_keeps_up() const { return rate(best()) * request_.step_s >= threshold::good_enough; }
  [[nodiscard]] double target_rate() const {
    return threshold::good_enough * (loader_keeps_up() ? 1 / request_.step_s : rate(best()));
  }

  void explore() {
    runner_.measure({});
    runner_.measure(with_workers(1));  // It shows what a worker costs, before more are started.
    add_workers();
    measure_given();
    increase_prefetch();
    reduce_workers();
    reduce_prefetch_and_persistence();
  }

  void measure_given() {
    if (request_.sharding == Sharding::duplicated && given().workers > 1) return;
    // Rounds of many workers take long at the pace of the steps, and would show nothing new.
    if (cheaper_setting_keeps_up(history(), given(), request_.step_s)) return;
    runner_.measure(given().with_persistence(true));
    runner_.measure(given());
  }

  /// As near to `workers` as fits in memory, if need be with a shorter queue.
  Setting affordable(int workers) {
    if (runner_.fits(with_workers(workers))) return with_workers(workers);
    runner_.run(with_workers(workers));  // It is refused, and the reason is kept.
    while (workers > 1 && !runner_.fits(with_workers(workers, 1))) --workers;
    return with_workers(workers, 1);
  }

  /// Enough sleeping workers to fill the cores, by what `setting` spent on a batch at both ends of the queue.
  /// Each one more takes long to start, and only gets in the others' way.
  [[nodiscard]] int saturating_workers(const Setting& setting) const {
    const int cores = request_.host.cpus_per_rank();
    const auto& measured = history().trials_for(setting).back()->measured;
    const double busy_s = std::max((measured.worker_cpu_s + measured.consumer_cpu_s) / cores, measured.consumer_cpu_s);
    const double filling = setting.workers / (rate(setting) * std::max(busy_s, 1e-9));
    return std::max(cores, rounded_up(threshold::saturation_margin * filling));
  }

  void add_workers() {
    int workers = 1;
    Setting last = affordable(1);
    std::optional<double> reached = runner_.measure(last);
    int stride = threshold::long_stride;
    while (reached && !loader_keeps_up() && workers < max_workers()) {
      int wanted = std::min({workers * stride, max_workers(), saturating_workers(last)});
      if (workers > request_.host.cpus_per_rank() && wanted < threshold::saturation_margin * workers) return;
      if (request_.step_s > 0) {
        wanted = std::clamp(rounded_up(workers / (*reached * request_.step_s)), workers + 1, wanted);
      }
      const Setting next = affordable(wanted);
      const auto next_rate = next.workers > workers ? runner_.measure(next) : std::nullopt;
      if (!next_rate) return;
      const bool scales = *next_rate / next.workers >= threshold::linear_scaling * *reached / workers;
      // The peak may lie within a long stride.
      if (!scales && next.workers > (2 * workers) + 1) runner_.measure(affordable(2 * workers));
      if (threshold::good_enough * *next_rate <= *reached) return;
      stride = scales ? threshold::long_stride : 2;
      workers = next.workers;
      last = next;
      reached = next_rate;
    }
  }

  void increase_prefetch() {
    for (Setting setting = best().with_persistence(true); setting.workers > 0 && !loader_keeps_up();) {
      if (history().epoch_batches && setting.queued_batches() >= *history().epoch_batches) return;
      const double before = rate(setting);
      setting.prefetch *= 2;
      if (setting.prefetch > threshold::max_prefetch) return;
      if (threshold::good_enough * runner_.measure(setting).value_or(0) <= before) return;
    }
  }

  /// Bisects. Rates grow no faster than the workers do, which rules most counts out without a trial.
  void reduce_workers() {
    while (true) {
      const Setting enough = choice();
      int too_few = 0;
      for (const Setting& setting : candidates()) {
        if (!setting.persistent || setting.workers >= enough.workers) continue;
        const int ruled_out = rounded_up(setting.workers * target_rate() / rate(setting)) - 1;
        const bool is_comparable = setting.prefetch >= std::min(enough.prefetch, default_prefetch);
        if (is_comparable) too_few = std::max({too_few, setting.workers, ruled_out});
      }
      if (enough.workers - too_few <= std::max(enough.workers / threshold::worker_resolution, 1)) return;
      const Setting between = with_workers((too_few + enough.workers) / 2, enough.prefetch);
      if (history().rate(between) || !runner_.run(between)) return;
    }
  }

  void reduce_prefetch_and_persistence() {
    for (Setting setting = choice().with_persistence(true); setting.prefetch > 1;) {
      setting.prefetch /= 2;
      if (runner_.measure(setting).value_or(0) < target_rate()) break;
    }
    // Where the given loader has no workers, this is the only trial that can show their start-up as the bottleneck.
    const Setting chosen = choice();
    if (given().workers == 0 || !starts_slowly(chosen)) runner_.measure(chosen.with_persistence(false));
  }

  /// Whether its start-up was so plainly too long for every epoch that no trial need show it.
  [[nodiscard]] bool starts_slowly(const Setting& setting) const {
    return std::ranges::all_of(history().trials_for(setting), [&](const Trial* trial) {
      const double epoch_s = static_cast<double>(trial->measured.epoch_batches) / history().rate_of(*trial);
      return trial->measured.startup_s > threshold::startup_share * (epoch_s + trial->measured.startup_s);
    });
  }

  /// A setting that the choice rests on, and that has had only one trial.
  [[nodiscard]] std::optional<Setting> unconfirmed() const {
    const Setting chosen = choice();
    std::vector<Setting> finalists{chosen};
    if (!loader_keeps_up()) finalists.push_back(best());
    for (const Setting& setting : candidates()) {
      if (setting >= chosen) break;
      const bool was_cold = runner_.was_colder(*history().trials_for(setting).front());
      if (was_cold || rate(setting) >= threshold::near_miss * target_rate()) finalists.push_back(setting);
    }
    for (const Setting& setting : finalists) {
      if (history().trials_for(setting).size() == 1) return setting;
    }
    return std::nullopt;
  }

  /// False if a cache has made the earlier trials worthless.
  bool confirm() {
    for (int i = 0; i < threshold::max_repeats; ++i) {
      const auto setting = unconfirmed();
      if (!setting) break;
      const double before = rate(*setting);
      const bool was_cold = runner_.was_colder(*history().trials_for(*setting).front());
      const auto again = runner_.run(*setting);
      if (!again) break;
      const bool is_faster = *again > threshold::changed_conditions * before;
      if (is_faster && was_cold) {
        runner_.forget_earlier_trials();
        return false;
      }
      was_noisy_ = was_noisy_ || is_faster || before > threshold::changed_conditions * *again;
    }
    return true;
  }

  const TuningRequest& request_;
  TrialRunner& runner_;
  bool was_noisy_ = false;
};

}  // namespace

std::optional<SearchResult> search(const TuningRequest& request, TrialRunner& runner) {
  return Search{request, runner}.run();
}

}  // namespace stepwatch::tuner
