#include "timeline/sampling.hpp"

#include <algorithm>
#include <optional>

namespace stepwatch::analysis {
namespace {

/// Fewer forwards, each a token longer than the last, could be chance.
constexpr std::uint32_t min_sampled_tokens = 4;
/// Padding may make the trained batch this many times as large as what was sampled.
constexpr std::uint64_t max_padding_ratio = 2;

struct Sampling {
  std::span<Work> work;
  Work* prompts = nullptr;  ///< The latest batch before it.

  [[nodiscard]] std::optional<std::uint64_t> loader() const {
    return prompts == nullptr ? std::nullopt : std::optional{prompts->source};
  }
};

bool may_sample(const Work& work) { return work.type == Work::Type::forward && !work.has_grad; }

/// A loop gives the model one more token each time, until its context is full. With a cache it gives only the latest,
/// and with a buffer that it fills, the same tensor.
bool continues(const log::ModelInput& first, const log::ModelInput& last, const log::ModelInput& next) {
  if (next.width == 0 || next.rows > last.rows) return false;
  return next.width == 1 || next.width == last.width + 1 ||
         (next.width == last.width && (last.width > first.width || next.is_repeated));
}

/// The loop at the front of `work`, with the calls of other modules among its own. Empty if there is none.
std::span<Work> sampling_loop(std::span<Work> work) {
  Work& first = work.front();
  log::ModelInput last = first.input;
  std::uint32_t calls = 1;
  std::size_t end = 1;
  for (std::size_t i = 1; i < work.size() && may_sample(work[i]); ++i) {
    if (work[i].source != first.source) continue;
    if (!continues(first.input, last, work[i].input)) break;
    last = work[i].input;
    ++calls;
    end = i + 1;
  }
  if (calls < min_sampled_tokens) return {};
  first.sampled.add({.rows = first.input.rows, .prompt_width = first.input.width, .new_width = calls});
  if (last.width > 1) first.sampled.longest = last.width;  // A buffer, or a context that is full, grows no more.
  return work.first(end);
}

SpillVector<Sampling> samplings_in(std::span<Work> window) {
  SpillVector<Sampling> found;
  Work* prompts = nullptr;
  for (std::size_t i = 0; i < window.size();) {
    Work& item = window[i];
    std::span<Work> work;
    if (item.type == Work::Type::batch) prompts = &item;
    if (item.span != Work::Span::call) work = {&item, 1};
    if (work.empty() && may_sample(item) && item.input.width > 0) work = sampling_loop(window.subspan(i));
    if (!work.empty()) found.push_back({.work = work, .prompts = prompts});
    i += std::max<std::size_t>(work.size(), 1);
  }
  return found;
}

/// Whether the forward that follows could be of what was sampled, as far as the sizes are known.
bool is_trained_on(std::span<const Sampling> samplings, std::span<const Work> rest, bool expects_rollouts) {
  if (std::ranges::count(rest, Work::Type::batch, &Work::type) > 0) return false;
  Sampled all;
  for (const Sampling& sampling : samplings) {
    const Sampled& sampled = sampling.work.front().sampled;
    all.rows += sampled.rows;
    all.tokens += sampled.tokens;
    all.longest = std::max(all.longest, sampled.longest);
  }
  const auto trained =
      std::ranges::find_if(rest, [](const Work& work) { return work.has_grad && work.input.rows > 0; });
  if (trained == rest.end() || all.rows == 0) return samplings.back().work.front().span != Work::Span::call;

  const log::ModelInput& input = trained->input;
  const std::uint32_t rows = input.may_be_time_first ? std::min(input.rows, input.width) : input.rows;
  if (input.width <= 1 || rows > all.rows || input.tokens() > max_padding_ratio * all.tokens) return false;
  // Inputs lack the last token, which is only a label.
  const bool is_as_long = std::max(input.width, all.longest) - std::min(input.width, all.longest) <= 1;
  const Work* const batch = samplings.back().prompts;
  return is_as_long || (expects_rollouts &&
                        (batch == nullptr || batch->counts.tokens.or_zero() != static_cast<double>(input.tokens())));
}

void mark(const Sampling& sampling, bool is_rollout) {
  for (Work& work : sampling.work) {
    work.is_generation = is_rollout;
    work.is_evaluation = !is_rollout;
  }
  if (is_rollout && sampling.prompts != nullptr) sampling.prompts->is_evaluation = false;
}

}  // namespace

void SamplingClassifier::classify(std::span<Work> window, bool ends_in_training) {
  const bool expects_rollouts = has_rollouts_ || !has_trained_;
  has_trained_ = has_trained_ || ends_in_training;
  if (std::ranges::none_of(window, may_sample)) return;
  const SpillVector<Sampling> all = samplings_in(window);
  if (all.empty()) return;
  // Those before another loader's prompts were of a test set.
  const Sampling* first = all.end();
  while (first != all.begin() && std::prev(first)->loader() == all.back().loader()) --first;
  const std::span<Work> rest{all.back().work.end(), window.end()};
  const bool are_rollouts = ends_in_training && is_trained_on({first, all.end()}, rest, expects_rollouts);
  has_rollouts_ = has_rollouts_ || are_rollouts;
  if (are_rollouts) {  // With the passes that score them.
    for (Work& work : std::span{first->work.begin(), window.end()}) work.is_evaluation = false;
  }
  for (const Sampling* sampling = all.begin(); sampling != all.end(); ++sampling) {
    mark(*sampling,
         (are_rollouts && sampling >= first) || sampling->work.front().span == Work::Span::declared_generation);
  }
}

}  // namespace stepwatch::analysis
