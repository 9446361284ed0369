#include "cli/trial_launcher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/terminal.hpp"
#include "base/wording.hpp"
#include "cli/child.hpp"
#include "cli/journal.hpp"
#include "cli/process_tree.hpp"
#include "cli/python_boot.hpp"
#include "record/orphans.hpp"
#include "runs/load.hpp"
#include "session/detail/schedule.hpp"
#include "session/session.hpp"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;
using End = trials::Trial::End;

/// The budget is for some twenty trials, most of whose time is start-up. Ten seconds of steps are steady enough.
constexpr double timed_share_of_budget = 1.0 / 75;
constexpr double min_timed_s = 1;
constexpr double max_timed_s = 10;
/// The first run goes on for longer, in order to see an epoch end.
constexpr double first_run_ratio = 3;
/// With slow steps, the first run settles for the fewest once they have used this much of the budget.
constexpr double first_run_share_of_budget = 1.0 / 12;
/// For killing a trial, reading its logs and printing the result.
constexpr double closing_s = 1;
/// Ranks end at the same step. In the first run, where they go by the clock, the others may wait for ever instead.
constexpr double patience_with_ranks_s = 5;
constexpr double first_patience_with_ranks_s = 0.3;
constexpr timespec poll_interval{.tv_sec = 0, .tv_nsec = 50'000'000};
constexpr std::size_t shown_output_lines = 15;

/// The files in which ranks have left their losses, by rank.
std::set<fs::path> ended_ranks(const fs::path& folder) {
  std::set<fs::path> files;
  for (const auto& entry : fs::directory_iterator{folder}) {
    if (entry.path().filename().native().starts_with("ended-")) files.insert(entry.path());
  }
  return files;
}

/// Of the first rank that has any: in a pipeline, only the last stage does.
trials::Losses read_losses(const std::set<fs::path>& files) {
  trials::Losses losses;
  for (auto file = files.begin(); file != files.end() && losses.empty(); ++file) {
    const std::string text = read_text(*file);
    for (std::string_view rest = text; !rest.empty();) {
      losses.push_back(parse_number<double>(take_until(rest, '\n')).value_or(NAN));
    }
  }
  return losses;
}

std::string last_lines(const fs::path& file) {
  const Mapping mapping = Mapping::of(File::open(file, O_RDONLY));
  std::vector<std::string_view> lines;
  for (std::string_view rest = mapping.view(); !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    lines.push_back(line.substr(line.rfind('\r') + 1));  // A progress bar's last state.
  }
  std::string text;
  for (const std::string_view line : std::span{lines}.last(std::min(lines.size(), shown_output_lines))) {
    text += "\n  | " + printable(line);
  }
  return text.empty() ? "" : "\nIts output ended with:" + text;
}

/// The exception that ended the job, or else `otherwise`.
std::string failure_of(const analysis::Job& job, std::string otherwise) {
  for (const analysis::Rank& rank : job.ranks) {
    const analysis::ProcessProperties& process = rank.processes.back().timeline.properties;
    if (!process.exception_message.empty()) return process.ending_detail + ": " + process.exception_message;
  }
  return otherwise;
}

void show(const std::string& progress) { std::fputs(progress.c_str(), stderr); }

}  // namespace

TrialLauncher::TrialLauncher(std::span<char*> command, double budget_s) : command_(command), budget_s_(budget_s) {
  ::sigemptyset(&interrupts_);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) {
    if (!is_ignored(signal)) ::sigaddset(&interrupts_, signal);
  }
  ::sigprocmask(SIG_BLOCK, &interrupts_, &original_mask_);
  std::string name = fs::absolute(fs::temp_directory_path()) / "stepwatch-try-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    throw Error("cannot make " + in_quotes(name) + ": " + last_error().message() + "; set TMPDIR");
  }
  folder_ = name;
  hook_python();
}

std::vector<std::string> TrialLauncher::tidy() { return tidy_leftovers(journal()); }

TrialLauncher::~TrialLauncher() {
  tidy();
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
  record::clear_orphans();
}

double TrialLauncher::seconds_spent() const {
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start_}.count();
}

double TrialLauncher::seconds_left() const { return interrupt_ != 0 ? 0 : budget_s_ - closing_s - seconds_spent(); }

void TrialLauncher::prepare(const Plan& plan) {
  std::error_code ignored;
  fs::remove_all(trial_folder(), ignored);
  ++count_;
  const fs::path run = session::claim_for_launcher(trial_folder() / "run", {});
  ::setenv(session::run_variable, run.c_str(), 1);
  const double began_s = std::chrono::duration<double>{wall_start_.time_since_epoch()}.count();
  ask_for_trial(
      fmt::format(R"({{"began": {}, "steps": {}, "seconds": {}, "min_steps": {}, "max_seconds": {}, "is_first": {}}})",
                  began_s, plan.steps, plan.seconds, trials::min_trial_steps, plan.max_seconds, count_ == 1));
}

TrialLauncher::Ending TrialLauncher::launch(const std::string& name, const Plan& plan, double limit_s) {
  prepare(plan);
  show(fmt::format("  {:>4.0f} s  trial {:<3}{:<46} ", seconds_spent(), count_, name));
  const double deadline_s = seconds_spent() + limit_s;
  const double patience_s = ranks_ > 0 ? patience_with_ranks_s : first_patience_with_ranks_s;
  const ProcessTree tree{command_, trial_folder() / "output", original_mask_,
                         [this] { remove_transient_files(journal()); }};
  for (double first_end_s = INFINITY;;) {
    if (const int signal = ::sigtimedwait(&interrupts_, nullptr, &poll_interval); signal > 0) interrupt_ = signal;
    const std::set<fs::path> ended = ended_ranks(trial_folder());
    const double now_s = seconds_spent();
    if (!ended.empty()) first_end_s = std::min(first_end_s, now_s);
    if (!ended.empty() && (ended.size() == ranks_ || now_s >= first_end_s + patience_s)) {
      return {.end = End::measured, .reason = "", .losses = read_losses(ended)};
    }
    if (const std::optional<int> status = tree.wait_status()) {
      return {.end = End::failed, .reason = "it ended with " + ending_text(*status), .losses = {}};
    }
    if (interrupt_ != 0 || now_s >= deadline_s) {
      const std::string reason = interrupt_ != 0 ? "interrupted" : "stopped after " + duration_text(limit_s);
      return {.end = End::out_of_time, .reason = reason, .losses = {}};
    }
  }
}

analysis::Job TrialLauncher::recorded_job() const try {
  return runs::load({trial_folder() / "run"}, {});
} catch (const Error&) {
  return {};  // No process of it recorded anything.
}

void TrialLauncher::give_up(const Ending& ending) const {
  if (interrupt_ != 0) throw Error("interrupted before any change was tried");
  if (ending.end == End::out_of_time) {
    throw Error("the budget of " + duration_text(budget_s_) + " ran out before the job was measured; raise --budget" +
                last_lines(trial_folder() / "output"));
  }
  const bool misses_file = ending.reason.starts_with("FileNotFoundError");
  throw Error("the job fails as a trial, with no change made: " + printable(ending.reason) +
              (misses_file ? "; if it reads back what it saves, note that a trial saves no checkpoint" : "") +
              last_lines(trial_folder() / "output"));
}

trials::Trial TrialLauncher::begin() {
  const double timed_s = std::clamp(timed_share_of_budget * budget_s_, min_timed_s, max_timed_s);
  const Plan plan{.steps = trials::usual_trial_steps,
                  .seconds = first_run_ratio * timed_s,
                  .max_seconds = std::max(first_run_share_of_budget * budget_s_, first_run_ratio * timed_s)};
  Ending ending = launch("first look", plan, seconds_left());
  const analysis::Job job = recorded_job();
  const analysis::Report report = analysis::analyse(job);
  show(count_text(report.figures.steps, "step") + "\n");
  if (ending.end == End::failed && report.figures.steps == 0 && ending.reason.ends_with("status 0")) {
    throw Error("the command took no training step. " + report.unknown.at("step_ms"));
  }
  ending.reason = failure_of(job, ending.reason);
  if (ending.end != End::measured) give_up(ending);
  if (!job.missing_ranks.empty() || report.setup.at("hosts") != std::set<std::string>{"1"}) {
    throw Error("some of the job's ranks are not on this host; try it on one");
  }
  window_ = trials::window_for(job, timed_s);
  ranks_ = job.ranks.size();

  trials::Trial baseline = run({}, seconds_left());
  if (baseline.end != End::measured) give_up({.end = baseline.end, .reason = baseline.reason, .losses = {}});
  ::setenv(session::detail_variable, "0", 1);  // Only the choice of candidates needs it.
  return baseline;
}

trials::Trial TrialLauncher::run(const trials::Changes& changes, double limit_s) {
  const double begin_s = seconds_spent();
  ask_for_changes(changes);
  Ending ending = launch(changes.empty() ? "baseline" : trials::changes_text(changes),
                         {.steps = window_.steps, .seconds = 0, .max_seconds = budget_s_}, limit_s);
  analysis::Job job = recorded_job();
  trials::Trial trial;
  if (ending.end == End::measured) {
    trial = trials::measure_trial(std::move(job), window_, changes, std::move(ending.losses));
  } else {
    trial.changes = changes;
    trial.end = ending.end;
    trial.reason = failure_of(job, ending.reason);
  }
  trial.wall_s = seconds_spent() - begin_s;
  const char* const failure = trial.end == End::failed ? "failed" : "not measured";
  show((trial.end == End::measured ? duration_text(trial.run.per_step.seconds) + " a step" : failure) + "\n");
  return trial;
}

}  // namespace stepwatch::cli
