#include "trials/search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stepwatch::trials {
namespace {

/// One run that gains less than this is not run again. Each further change in a set must gain as much too.
constexpr double promising_speedup = 1.03;
/// One run can't show how much runs differ. Beyond the most, more runs narrow an interval only slowly.
constexpr std::size_t min_runs = 2;
constexpr std::size_t min_final_runs = 3;
constexpr std::size_t max_runs = 5;
/// What is kept runs again until its interval is within this ratio of its speed-up.
constexpr double precise_ratio = 1.1;
/// What the kept changes need in order to be measured together: two runs, and two of the baseline.
constexpr double final_runs = 2 * min_runs;
/// A change that makes a trial this many times as long as the baseline's is of no use, or hangs.
constexpr double max_slowdown = 4;
constexpr double run_time_margin = 1.1;
constexpr std::size_t max_follow_ups = 4;

/// Of two that gain alike, the simpler and the quicker to start is the better.
double merit(const Candidate& candidate) {
  const double handicap = is_in(Setting::Group::slow_to_start, candidate.changes) ? min_speedup : 1;
  return candidate.speedup / handicap / std::pow(promising_speedup, static_cast<double>(candidate.changes.size()));
}

bool is_promising(const Candidate& candidate) {
  return candidate.is_sound() && candidate.speedup >= (candidate.runs < min_runs ? promising_speedup : min_speedup);
}

/// The best of those that pass the test, and each next best that is no rival of a better one.
template <typename Test>
std::vector<Candidate> pick(std::vector<Candidate> all, Test test) {
  std::ranges::stable_sort(all, std::greater{}, merit);
  std::vector<Candidate> picked;
  for (Candidate& candidate : all) {
    const auto conflicts = [&](const Candidate& better) { return are_rivals(better.changes, candidate.changes); };
    if (std::invoke(test, candidate) && std::ranges::none_of(picked, conflicts)) picked.push_back(std::move(candidate));
  }
  return picked;
}

class Search {
 public:
  Search(Trial baseline, const TrialRunner& runner) : runner_(runner) { trials_.push_back(std::move(baseline)); }

  SearchResult run() {
    const Changes proposals = trials_.front().proposals;
    // The slow ones come last, so that they can use up only the time that the others have left.
    for (const bool is_slow : {false, true}) {
      for (const Change& change : proposals) {
        if (is_in(Setting::Group::slow_to_start, {change}) == is_slow) screen({change});
      }
      if (!is_slow) follow_up();
      confirm();
    }
    keep();
    result_.candidates = candidates();
    result_.disturbed_trials = count_disturbed(trials_);
    return result_;
  }

 private:
  [[nodiscard]] std::vector<Candidate> candidates() const {
    std::vector<Candidate> all;
    all.reserve(tried_.size());
    for (const Changes& changes : tried_) all.push_back(judge(trials_, changes));
    return all;
  }

  /// Null if it has none that was measured.
  [[nodiscard]] const Trial* latest(const Changes& changes) const {
    const Trial* found = nullptr;
    for (const Trial& trial : trials_) {
      if (trial.changes == changes && trial.end == Trial::End::measured) found = &trial;
    }
    return found;
  }

  [[nodiscard]] double run_s(const Changes& changes) const {
    const Trial* const own = latest(changes);
    const bool is_cached_now = is_in(Setting::Group::slow_to_start, changes) && own != nullptr;
    const double baseline_s = latest({})->wall_s;
    return run_time_margin *
           (own == nullptr ? baseline_s : std::min(own->wall_s, is_cached_now ? 2 * baseline_s : INFINITY));
  }

  /// The baseline's runs that must be left, for the changes that look good so far.
  [[nodiscard]] double reserved_runs(std::size_t more_parts) const {
    return pick(candidates(), is_promising).size() + more_parts > 1 ? final_runs : 0;
  }

  /// False if there is no time for it, for a baseline after it, and for the `reserved` runs.
  bool run_trial(const Changes& changes, double reserved) {
    const double spare_s = runner_.seconds_left() - ((reserved + 1) * run_s({}));
    if (spare_s < run_s(changes)) {
      result_.lacked_time = true;
      return false;
    }
    const double limit_s = is_in(Setting::Group::slow_to_start, changes) ? spare_s : max_slowdown * run_s({});
    trials_.push_back(runner_.run(changes, std::min(limit_s, spare_s)));
    const bool has_run = trials_.back().end != Trial::End::out_of_time;
    if (!has_run && spare_s <= limit_s) result_.lacked_time = true;
    if (trials_.back().end == Trial::End::measured && ++since_baseline_ == 2) run_baseline();
    return has_run;
  }

  void run_baseline() {
    if (std::exchange(since_baseline_, 0) > 0 && runner_.seconds_left() >= run_s({})) {
      trials_.push_back(runner_.run({}, runner_.seconds_left()));
    }
  }

  [[nodiscard]] bool is_new(const Changes& changes) const {
    return std::ranges::count(tried_, changes) + std::ranges::count(result_.untried, changes) == 0;
  }

  void screen(const Changes& changes) {
    if (!is_new(changes)) return;
    const std::size_t before = trials_.size();
    run_trial(changes, reserved_runs(1));
    (trials_.size() > before ? tried_ : result_.untried).push_back(changes);
    if (trials_.size() == before || trials_[before].end != Trial::End::refused || changes.size() > 1) return;
    Change milder = changes.front();
    milder.to = setting_of(milder).fallback;
    if (!milder.to.empty() && milder.to != milder.from) screen({milder});
  }

  /// Workers may help only with fewer threads, or once they persist. A trial's own recording shows that.
  void follow_up() {
    const auto shares_cores = [](const Candidate& each) {
      return each.is_sound() && is_in(Setting::Group::cores, each.changes);
    };
    for (std::size_t i = 0; i < max_follow_ups; ++i) {
      const std::vector<Candidate> best = pick(candidates(), shares_cores);
      const std::optional<Changes> next = best.empty() ? std::nullopt : follow_up_of(best.front().changes);
      if (!next) return;
      screen(*next);
    }
  }

  [[nodiscard]] std::optional<Changes> follow_up_of(const Changes& parent) const {
    for (const Change& change : latest(parent)->proposals) {
      Changes child = merged(parent, {change});
      if (is_in(Setting::Group::cores, {change}) && !child.empty() && is_new(child)) return child;
    }
    return std::nullopt;
  }

  void confirm() {
    for (bool has_run = true; has_run;) {
      run_baseline();
      has_run = false;
      for (const Candidate& each : pick(candidates(), is_promising)) {
        const bool is_settled = each.runs >= (each.clearly_helps() ? min_runs : max_runs);
        if (!is_settled && run_trial(each.changes, reserved_runs(0))) has_run = true;
      }
    }
  }

  /// Until its figure is precise. Nothing if it has had no trial.
  std::optional<Candidate> measure_well(const Changes& changes) {
    std::optional<Candidate> candidate;
    if (latest(changes) != nullptr) candidate = judge(trials_, changes);
    const auto is_settled = [](const Candidate& each) {
      const bool is_precise = each.interval && each.interval->high <= precise_ratio * each.speedup;
      const bool is_hopeless = !each.is_sound() || (each.runs >= min_runs && !is_promising(each));
      return is_hopeless || each.runs >= (is_precise && each.clearly_helps() ? min_final_runs : max_runs);
    };
    while (!(candidate && is_settled(*candidate)) && run_trial(changes, 0)) {
      run_baseline();
      candidate = judge(trials_, changes);
    }
    return candidate;
  }

  /// Keeps the parts if together they gain clearly more than `to_beat`.
  void combine(const std::vector<Candidate>& parts, double to_beat) {
    Changes all;
    for (const Candidate& part : parts) all = merged(all, part.changes);
    std::optional<Candidate> together = measure_well(all);
    const bool is_better = together && together->clearly_helps() && together->speedup >= min_speedup * to_beat;
    if (is_better || result_.kept.empty()) result_.together = std::move(together);
    if (!is_better) return;
    result_.kept.resize(parts.size());
    std::ranges::transform(parts, result_.kept.begin(), &Candidate::changes);
  }

  void keep() {
    const std::vector<Candidate> clear = pick(candidates(), &Candidate::clearly_helps);
    // One that is slow to start must add to what the others gain: two changes may save the same time.
    std::vector<Candidate> quick = clear;
    std::erase_if(quick, [](const Candidate& each) { return is_in(Setting::Group::slow_to_start, each.changes); });
    if (quick.size() > 1) combine(quick, clear.front().speedup);
    if (clear.size() > std::max<std::size_t>(quick.size(), 1)) {
      combine(clear, result_.kept.empty() ? clear.front().speedup : result_.best()->speedup);
    }
    for (const Candidate& best : clear) {
      if (result_.kept.empty() && measure_well(best.changes).value_or(best).clearly_helps())
        result_.kept = {best.changes};
    }
  }

  const TrialRunner& runner_;
  std::vector<Trial> trials_;
  std::vector<Changes> tried_;
  std::size_t since_baseline_ = 0;
  SearchResult result_;
};

}  // namespace

const Candidate* SearchResult::best() const {
  if (kept.size() > 1 && together) return &*together;
  return kept.empty() ? nullptr : &*std::ranges::find(candidates, kept.front(), &Candidate::changes);
}

SearchResult search(Trial baseline, const TrialRunner& runner) { return Search{std::move(baseline), runner}.run(); }

}  // namespace stepwatch::trials
