#include "timeline/evaluation.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace stepwatch::analysis {
namespace {

using enum Work::Type;

/// Some fetches, and the forwards that follow them.
struct Batch {
  std::span<Work> work;
  std::optional<std::uint64_t> loader;  ///< Of its last batch. Other loaders' batches were fetched ahead.
  bool has_forward = false;
  bool is_learning = false;
  bool calls_trained_module = false;
  bool tests_trained_module = false;  ///< In eval mode, without gradients.

  void add(const Work& item, bool is_trained_module) {
    work = {work.data(), work.size() + 1};
    if (item.type == batch) loader = item.source;
    has_forward = has_forward || item.type == forward;
    is_learning = is_learning || item.is_learning;
    calls_trained_module = calls_trained_module || is_trained_module;
    tests_trained_module = tests_trained_module || (is_trained_module && item.is_eval_mode);
  }

  void mark_as_evaluation() const {
    for (Work& item : work) {
      if (item.type == forward || (item.type == batch && item.source == loader)) item.is_evaluation = true;
    }
  }
};

/// A whole pass over a loader without a backward is evaluation even if gradients were left on. The exception
/// is a pass that leads straight to the backward: a loss summed over a whole data set.
void classify_passes(std::span<Work> window, bool ends_in_training) {
  std::size_t last_batch = window.size();
  for (std::size_t i = 0; ends_in_training && i < window.size(); ++i) {
    if (window[i].type == batch) last_batch = i;
  }
  std::map<std::uint64_t, std::size_t> pass_begins;
  for (std::size_t i = 0; i < last_batch; ++i) {
    const Work& item = window[i];
    if (item.type != iter && item.type != exhausted) continue;
    if (const auto pass = pass_begins.extract(item.source)) {
      for (Work& inside : window.subspan(pass.mapped(), i - pass.mapped())) {
        if (inside.type == forward || inside.source == item.source) inside.is_evaluation = true;
      }
    }
    if (item.type == iter) pass_begins[item.source] = i;
  }
}

/// Gives work of type `follower` the verdict of the nearest batch of its loader that comes before it in `work`.
void follow_batches(std::ranges::range auto&& work, Work::Type follower) {
  std::map<std::uint64_t, bool> verdicts;
  for (Work& item : work) {
    if (item.type == batch) verdicts[item.source] = item.is_evaluation;
    if (item.type == follower && verdicts[item.source]) item.is_evaluation = true;
  }
}

}  // namespace

void EvaluationClassifier::classify_batches(std::span<Work> window, bool ends_in_training) const {
  const auto is_training_loader = [this](const Batch& group) {
    return group.loader && training_loaders_.contains(*group.loader);
  };
  SpillVector<Batch> without_backward;
  Batch last{.work = window.first(0), .loader = std::nullopt};
  for (Work& item : window) {
    // Pseudo-labelling looks like evaluation too, but works on the training batch: the first of all, or one like it.
    const bool is_first_batch = last.loader && training_loaders_.empty() && without_backward.empty();
    const bool training_resumes =
        item.has_grad && last.tests_trained_module && !is_first_batch && !is_training_loader(last);
    if (last.has_forward && (item.type != forward || training_resumes)) {
      without_backward.push_back(std::exchange(last, {.work = {&item, 0}, .loader = std::nullopt}));
    }
    last.add(item, item.type == forward && training_modules_.contains(item.source));
  }
  if (!ends_in_training && last.has_forward) without_backward.push_back(std::exchange(last, {}));

  if (without_backward.empty()) return;

  std::map<std::optional<std::uint64_t>, std::size_t> batches_by_loader;
  for (const Batch& group : without_backward) ++batches_by_loader[group.loader];
  for (const Batch& group : without_backward) {
    // A step may take one batch from a second loader, for its own forward or a teacher's. A test set gives several.
    const bool is_alone = group.loader && batches_by_loader[group.loader] == 1;
    const bool is_of_test_set = group.loader && !is_alone && group.loader != last.loader && !is_training_loader(group);
    const bool is_teachers = is_alone && ends_in_training && !group.calls_trained_module;
    if (group.is_learning ? is_of_test_set && !training_loaders_.empty() : !is_teachers) group.mark_as_evaluation();
  }
}

/// Nearly all are so: the trained module learns, on a batch of the training loader if there is one.
bool EvaluationClassifier::is_plain_training(std::span<const Work> window) const {
  const Work& last = window.back();
  if (window.size() > 2 || last.type != forward || !last.has_grad || !training_modules_.contains(last.source))
    return false;
  return window.size() == 1 || (window.front().type == batch && training_loaders_.contains(window.front().source));
}

void EvaluationClassifier::classify(std::span<Work> window, bool ends_in_training) {
  if (ends_in_training && is_plain_training(window)) return;
  for (const Work& item : std::views::reverse(window)) {  // The forwards that lead straight to the backward.
    if (!ends_in_training || item.type != forward) break;
    if (item.has_grad) training_modules_.insert(item.source);
  }
  classify_batches(window, ends_in_training);
  classify_passes(window, ends_in_training);
  sampling_.classify(window, ends_in_training);
  if (std::ranges::any_of(window, &Work::is_evaluation)) {
    follow_batches(window, exhausted);
    follow_batches(std::views::reverse(window), iter);
  }
  for (const Work& item : window) {
    if (item.type == batch && !item.is_evaluation) training_loaders_.insert(item.source);
  }
}

}  // namespace stepwatch::analysis
