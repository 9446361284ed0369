#include "diagnose/failures.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/wording.hpp"
#include "diagnose/causes/causes.hpp"

namespace stepwatch::analysis {
namespace {

/// A job that is restarted in a loop may fail hundreds of times.
constexpr std::size_t max_failures = 3;

std::optional<Finding> find_failure(const AttemptEnd& attempt) {
  for (const Cause* cause : causes::all) {
    if (auto finding = cause->find_failure != nullptr ? cause->find_failure(attempt) : std::nullopt) {
      finding->cause = cause;
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace

void add_failures(const Job& job, Report& report) {
  std::vector<Finding> failures;
  const std::vector<AttemptEnd> attempts = attempt_ends_of(job);
  for (const AttemptEnd& attempt : attempts | std::views::reverse) {
    auto failure = find_failure(attempt);
    if (!failure) continue;
    if (!attempt.is_last) failure->evidence += " Training was started again after that.";
    failures.push_back(std::move(*failure));
  }
  if (failures.size() > max_failures) {
    report.notes.push_back("The job hung or crashed " + count_text(failures.size(), "time") +
                           ". Only the latest are shown.");
    failures.resize(max_failures);
  }
  report.findings.insert(report.findings.begin(), failures.begin(), failures.end());
}

std::optional<Finding> hang_going_on(const Job& job) {
  const std::vector<AttemptEnd> attempts = attempt_ends_of(job);
  return job.status != log::Status::running || attempts.empty() ? std::nullopt : find_failure(attempts.back());
}

std::vector<std::int64_t> ranks_of(const Exits& exits) {
  std::vector<std::int64_t> ranks(exits.size());
  std::ranges::transform(exits, ranks.begin(), &ExitState::rank);
  return ranks;
}

std::string subject_text(const AttemptEnd& attempt, const Exits& exits) {
  if (world_size_of(attempt.job) == 1) return "The job";
  std::string text = ranks_text(ranks_of(exits));
  text.front() = 'R';
  const std::string_view host = exits.front()->timeline->properties.host;
  const auto is_there = [&](const ExitState* exit) { return exit->timeline->properties.host == host; };
  const bool has_other_hosts = std::ranges::any_of(attempt.exits, [&](auto& exit) { return !is_there(&exit); });
  return has_other_hosts && std::ranges::all_of(exits, is_there) ? text.append(" on ").append(host) : text;
}

std::string place_text(const Finding& finding) {
  std::string text = "in step " + std::to_string(finding.step.value_or(0));
  if (finding.phase == log::Phase::other) {
    text += ", outside every phase";
  } else if (finding.phase) {
    text.append(", in ").append(name_of(*finding.phase));
  }
  return finding.where ? text + ", at " + *finding.where : text;
}

void take_stack(const log::ThreadStack* stack, Finding& finding) {
  if (stack == nullptr || stack->frames.empty()) return;
  finding.where = stack->where.empty() ? stack->frames.back() : stack->where;
  finding.stack = stack->frames;
}

}  // namespace stepwatch::analysis
