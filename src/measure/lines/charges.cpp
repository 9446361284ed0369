#include "measure/lines/charges.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "base/statistics.hpp"
#include "base/sweeper.hpp"

namespace stepwatch::analysis {
namespace {

using log::Origin;
using log::Phase;
using State = log::StackSample::State;

/// A phase that takes this many times as long as usual does something that the usual step doesn't.
constexpr double unusual_ratio = 1.5;
constexpr std::size_t max_steps_for_median = 1001;
constexpr std::size_t max_borrowed_traces = 2;

using LineKey = std::pair<std::int64_t, std::string_view>;

LineKey line_key(const log::Site* site) { return site == nullptr ? LineKey{} : LineKey{site->line, site->file}; }

/// Samples, summed by site.
class SamplePool {
 public:
  /// In the order of their steps.
  void add(const log::StackSample& sample, std::size_t step) {
    Weight& weight = by_site_[sample.site];
    weight.all += sample.weight_ms;
    total_ += sample.weight_ms;
    if (!sample.is_running()) {
      weight.asleep += sample.weight_ms;
      return;
    }
    if (std::exchange(weight.step, step) != step) weight.in_step = 0;
    weight.in_step += sample.weight_ms;
    weight.max_in_step = std::max(weight.max_in_step, weight.in_step);
  }
  [[nodiscard]] double total() const { return total_; }

  /// Adds to `other`, which has none of the same steps, the sites that pass the test. Returns their weight.
  double add_to(SamplePool& other, const auto& test) const {
    double added = 0;
    for (const auto& [number, weight] : by_site_) {
      if (!test(number)) continue;
      Weight& sum = other.by_site_[number];
      sum.all += weight.all;
      sum.asleep += weight.asleep;
      sum.max_in_step = std::max(sum.max_in_step, weight.max_in_step);
      added += weight.all;
    }
    other.total_ += added;
    return added;
  }

  /// `like` has all that the charges share.
  void charge(double seconds, Charge like, std::vector<Charge>& charges) const {
    if (seconds <= 0 || total_ <= 0) return;
    for (const auto& [number, weight] : by_site_) {
      like.site = like.process->site(number);
      like.seconds = seconds * weight.all / total_;
      like.asleep_s = seconds * weight.asleep / total_;
      like.recurring_s = seconds * (weight.all - weight.asleep - weight.max_in_step) / total_;
      if (like.site != nullptr) charges.push_back(like);
    }
  }

 private:
  struct Weight {
    double all = 0;
    double asleep = 0;
    // Of those that were running.
    std::size_t step = 0;
    double in_step = 0;
    double max_in_step = 0;
  };
  std::map<std::uint16_t, Weight> by_site_;
  double total_ = 0;
};

/// A step that compiled or evaluated has work in its trace that its phases don't.
std::vector<const log::StepTrace*> usable_traces(const StepSelection& selection) {
  const Timeline& timeline = *selection.timeline;
  const auto& all = timeline.properties.traces;
  std::vector<const log::StepTrace*> traces;
  for (const auto& [step, traced] : timeline.traced_steps) {
    const auto trace = all.find(traced.trace);
    const bool is_plain =
        traced.phase_s[index_of(Phase::compile)] == 0 && traced.phase_s[index_of(Phase::evaluation)] == 0;
    if (step < selection.first || step >= selection.end || !is_plain || trace == all.end()) continue;
    if (!trace->second.entries.empty()) traces.push_back(&trace->second);
  }
  if (!traces.empty() || !selection.borrows_traces) return traces;
  for (const auto& [number, trace] : std::views::reverse(all)) {
    if (traces.size() < max_borrowed_traces && !trace.entries.empty()) traces.push_back(&trace);
  }
  return traces;
}

/// In so few steps, one operation that lost its core would weigh heavily. So none counts for far more than its usual
/// time.
std::vector<log::TraceEntry> summed_entries(std::span<const log::StepTrace* const> traces, Phase phase) {
  std::map<std::tuple<std::uint32_t, std::uint32_t, log::Pass>, std::vector<log::Cost>> costs;
  for (const log::StepTrace* trace : traces) {
    for (const log::TraceEntry& entry : trace->entries) {
      if (entry.phase == phase) costs[{entry.site, entry.module, entry.pass}].push_back(entry.cost);
    }
  }
  std::vector<log::TraceEntry> sums;
  for (auto& [key, each] : costs) {
    std::ranges::sort(each, {}, &log::Cost::ns);
    const log::Cost& median = each[(each.size() - 1) / 2];
    const auto max_ns = static_cast<std::int64_t>(unusual_ratio * static_cast<double>(median.ns));
    const auto [site, module, pass] = key;
    log::TraceEntry& sum =
        sums.emplace_back(log::TraceEntry{.site = site, .module = module, .phase = phase, .pass = pass, .cost = {}});
    for (log::Cost cost : each) {
      cost.ns = std::min(cost.ns, max_ns);
      sum.cost += cost;
    }
  }
  return sums;
}

/// What a debugging aid costs is due to the line that switched it on, and not to the model.
void move_to_switch(Charge& charge) {
  const auto& number = charge.process->anomaly_switch;
  const log::Site* const site = number ? charge.process->site(*number) : nullptr;
  if (site == nullptr || charge.site->callee != log::anomaly_detection) return;
  charge.site = site;
  charge.module = 0;
}

class PhaseCharger {
 public:
  PhaseCharger(const StepSelection& selection, Phase phase) : selection_(selection), phase_(phase) {}

  /// `all_s` is the phase's time in the selection.
  void charge(double all_s, std::vector<const log::StepTrace*> traces, std::vector<Charge>& charges) {
    if (all_s <= 0) return;
    keep_usual(traces);
    const std::vector<log::TraceEntry> entries = summed_entries(traces, phase_);
    pool_samples(entries);

    const Charge like{.process = &selection_.timeline->properties, .phase = phase_};
    double own_s = all_s;
    for (const Helper& helper : helpers_) {
      if (helper.pool.total() <= 0 || helper.awaited <= 0) continue;
      const double wait_s = all_s * helper.awaited / sampled_;
      Charge of_helper = like;
      of_helper.origin = helper.origin;
      helper.pool.charge(wait_s, of_helper, charges);
      own_s -= wait_s;
    }
    const double long_s = own_.total() > 0 && usual_s_ > 0 ? seconds_in_long_steps() : all_s;
    const double unseen_share = unseen_ > 0 ? unseen_ / (seen_ + unseen_) : 0;
    const double sampled_s = own_.total() > 0 ? own_s * (long_s + ((all_s - long_s) * unseen_share)) / all_s : 0;
    own_.charge(sampled_s, like, charges);
    charge_entries(entries, traces.size(), own_s - sampled_s, all_s, like, charges);
  }

 private:
  /// Whom the training thread may wait for.
  struct Helper {
    Origin origin;
    State state;
    SamplePool pool;
    double awaited = 0;
  };

  [[nodiscard]] double seconds_in(std::size_t step) const {
    return selection_.timeline->untraced_phases(step)[index_of(phase_)];
  }
  [[nodiscard]] double seconds_in(const log::StepTrace* trace) const {
    double ns = 0;
    for (const log::TraceEntry& entry : trace->entries)
      ns += entry.phase == phase_ ? static_cast<double>(entry.cost.ns) : 0;
    return ns / 1e9;
  }
  /// Such a step is left to the samples. Without a trace, all are.
  [[nodiscard]] bool is_long(std::size_t step) const { return seconds_in(step) > unusual_ratio * usual_s_; }

  [[nodiscard]] double seconds_in_long_steps() const {
    double seconds = 0;
    for (std::size_t step = selection_.first; step < selection_.end; ++step)
      seconds += is_long(step) ? seconds_in(step) : 0;
    return seconds;
  }

  /// Drops the traces in which the phase was unusual, and learns how long it takes where the rest hold.
  void keep_usual(std::vector<const log::StepTrace*>& traces) {
    const auto traced_s = [this](const log::StepTrace* trace) { return seconds_in(trace); };
    std::erase_if(traces, [&](const log::StepTrace* trace) { return traced_s(trace) <= 0; });
    if (traces.empty()) return;
    std::vector<double> step_s;
    const std::size_t stride = ((selection_.end - selection_.first) / max_steps_for_median) + 1;
    for (std::size_t step = selection_.first; step < selection_.end; step += stride) {
      note_jump(stride * sizeof(Step));
      step_s.push_back(seconds_in(step));
    }
    const double median_s = percentile(step_s, 50);
    // A sample sees nothing of a backward pass but the call, so there it stands in only for the most unusual steps.
    if (phase_ == Phase::backward) {
      usual_s_ = 2 * std::max(median_s, traced_s(std::ranges::max(traces, {}, traced_s)));
      return;
    }
    if (!selection_.timeline->properties.is_imported) {
      const double limit_s = unusual_ratio * std::max(median_s, traced_s(std::ranges::min(traces, {}, traced_s)));
      std::erase_if(traces, [&](const log::StepTrace* trace) { return traced_s(trace) > limit_s; });
    }
    const double sum_s = std::transform_reduce(traces.begin(), traces.end(), 0.0, std::plus{}, traced_s);
    usual_s_ = std::min(median_s, sum_s / static_cast<double>(traces.size()));
  }

  void pool_samples(std::span<const log::TraceEntry> entries) {
    // While a GPU works on one phase, its host is at another.
    if (selection_.timeline->has_device_time && (is_compute(phase_) || phase_ == Phase::communication)) return;
    SamplePool usual;
    for (const auto& [step, sample, phase] : selection_.samples()) {
      if (phase != phase_ || sample.origin != Origin::training) continue;
      sampled_ += sample.weight_ms;
      if (auto* const helper = std::ranges::find(helpers_, sample.state, &Helper::state); helper != helpers_.end()) {
        helper->awaited += sample.weight_ms;
      } else {
        (is_long(step) ? own_ : usual).add(sample, step);
      }
    }
    if (phase_ != Phase::backward && usual.total() > 0) pool_untraced_branches(usual, entries);
    seen_ = usual.total() - unseen_;
    for (Helper& helper : helpers_) {
      if (helper.awaited > 0) pool_samples_of(helper);
    }
  }

  void pool_untraced_branches(const SamplePool& usual, std::span<const log::TraceEntry> entries) {
    const ProcessProperties& process = selection_.timeline->properties;
    std::set<LineKey> traced_lines;
    for (const log::TraceEntry& entry : entries) traced_lines.insert(line_key(process.site(entry.site)));
    unseen_ =
        usual.add_to(own_, [&](std::uint16_t site) { return !traced_lines.contains(line_key(process.site(site))); });
  }

  /// Workers make batches at all times, and other threads are sampled only while they are waited for.
  void pool_samples_of(Helper& helper) const {
    for (const auto& [step, sample, phase] : selection_.samples()) {
      const bool is_alike = helper.origin == Origin::worker
                                ? (phase == Phase::evaluation) == (phase_ == Phase::evaluation)
                                : phase == phase_;
      if (sample.origin == helper.origin && is_alike) helper.pool.add(sample, step);
    }
  }

  void charge_entries(std::span<const log::TraceEntry> entries, std::size_t traces, double seconds, double all_s,
                      Charge like, std::vector<Charge>& charges) const {
    double traced_s = 0;
    for (const log::TraceEntry& entry : entries) traced_s += to_seconds(entry.cost.ns);
    if (traced_s <= 0) return;
    const double steps_a_trace = static_cast<double>(selection_.end - selection_.first) / static_cast<double>(traces);
    like.is_traced = true;
    for (const auto& [site, module, phase, pass, cost] : entries) {
      like.site = like.process->site(site);
      like.module = module;
      like.pass = pass;
      like.seconds = seconds * to_seconds(cost.ns) / traced_s;
      like.module_s = (is_compute(phase_) ? all_s : seconds) * to_seconds(cost.ns) / traced_s;
      like.gpu_s = seconds * to_seconds(std::min(cost.gpu_ns, cost.ns)) / traced_s;
      like.blocked_s = steps_a_trace * to_seconds(cost.blocked_ns);
      like.calls = steps_a_trace * static_cast<double>(cost.calls);
      if (like.site != nullptr) charges.push_back(like);
    }
  }

  StepSelection selection_;
  Phase phase_;
  double usual_s_ = 0;
  double sampled_ = 0;  ///< The weight of all the training thread's samples in the phase.
  // Of its own samples in usual steps, the weight on lines that a trace saw, and on others.
  double seen_ = 0;
  double unseen_ = 0;
  SamplePool own_;
  std::array<Helper, 2> helpers_{{{.origin = Origin::worker, .state = State::awaits_worker, .pool = {}},
                                  {.origin = Origin::thread, .state = State::awaits_thread, .pool = {}}}};
};

}  // namespace

Charges charges_of(std::span<const StepSelection> selections) {
  Charges charges;
  for (const StepSelection& selection : selections) {
    if (selection.first >= selection.end || selection.timeline->properties.sites.empty()) continue;
    charges.steps += static_cast<double>(selection.end - selection.first);
    const std::vector<const log::StepTrace*> traces = usable_traces(selection);
    std::array<double, log::phase_count> phase_s{};
    for (std::size_t step = selection.first; step < selection.end; ++step) {
      std::ranges::transform(phase_s, selection.timeline->untraced_phases(step), phase_s.begin(), std::plus{});
    }
    for (const Phase phase : log::phases) {
      charges.seconds += phase_s[index_of(phase)];
      PhaseCharger{selection, phase}.charge(phase_s[index_of(phase)], traces, charges.all);
    }
  }
  std::ranges::for_each(charges.all, move_to_switch);
  return charges;
}

}  // namespace stepwatch::analysis
