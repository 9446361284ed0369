#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "base/terminal.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "cli/child.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/trial_launcher.hpp"
#include "output/trials/trials.hpp"
#include "probes/host/command_line.hpp"
#include "session/session.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

constexpr double default_budget_s = 300;
constexpr double max_budget_s = 86'400;
constexpr std::size_t warning_width = 100;

using TryFormat = std::string (*)(const output::TryReport&);

TryFormat try_format(std::string_view name) {
  if (name == "text") return output::text_trials;
  if (name == "json") return output::json_trials;
  throw Error("--format is " + in_quotes(name) + "; give text or json");
}

double budget_from(std::string_view text) {
  const double seconds = parse_number<double>(text).value_or(0);
  if (seconds <= 0) throw Error("--budget is " + in_quotes(text) + "; give a number of seconds, such as 600");
  return std::min(seconds, max_budget_s);
}

void warn_of_trials(const std::string& command, double budget_s) {
  const std::string text = "stepwatch try will run this command several times, for up to " + duration_text(budget_s) +
                           " in all:\n\n    " + printable(command) + "\n\n" +
                           paragraph("",
                                     "Each trial stops within the training loop. Checkpoints and trackers are switched "
                                     "off, and Python's own file functions change no file that is there now. Whatever "
                                     "else the command does until then, as with other programs, databases or cloud "
                                     "storage, it does every time.",
                                     warning_width) +
                           "\n";
  std::fputs(text.c_str(), stderr);
}

/// Throws Error unless the answer is yes.
void ask() {
  if (::isatty(STDIN_FILENO) == 0) throw Error("there is no terminal to ask at; give --yes to go ahead");
  std::fputs("Go ahead? [y/N] ", stderr);
  std::string answer;
  std::getline(std::cin, answer);
  if (lowercase(answer) != "y" && lowercase(answer) != "yes") throw Error("nothing was run");
}

/// Returns the signal that interrupted them, or zero.
int run_trials(std::span<char*> command, double budget_s, TryFormat format, output::TryReport report) {
  TrialLauncher launcher{command, budget_s};
  try {
    trials::Trial baseline = launcher.begin();
    report.verdict = baseline.run.verdict;
    report.result =
        trials::search(std::move(baseline),
                       {.run = [&](const auto& changes, double limit_s) { return launcher.run(changes, limit_s); },
                        .seconds_left = [&] { return launcher.seconds_left(); }});
  } catch (const Error&) {
    if (launcher.interrupt() != 0) return launcher.interrupt();
    throw;
  }
  report.leftovers = launcher.tidy();
  report.window = launcher.window();
  report.trials = launcher.count();
  report.seconds = launcher.seconds_spent();
  report.was_interrupted = launcher.interrupt() != 0;
  std::fputc('\n', stderr);
  write_output({}, format(report));
  return launcher.interrupt();
}

}  // namespace

int try_command(std::span<char*> arguments) {
  double budget_s = default_budget_s;
  TryFormat format = output::text_trials;
  bool is_agreed = false;
  const Syntax syntax{
      .usage = "try [OPTION...] -- COMMAND...",
      .description =
          "Runs the first steps of COMMAND several times, with and without the settings that may speed it up.\n"
          "Says what each gains, and which lines to edit.",
      .options =
          {{.name = "budget",
            .value_name = "S",
            .help = "take at most S seconds in all (default: 300)",
            .take = [&](auto text) { budget_s = budget_from(text); }},
           {.name = "format",
            .value_name = "FORMAT",
            .help = "text (default) or json",
            .take = [&](auto name) { format = try_format(name); }},
           {.name = "yes", .value_name = "", .help = "don't ask first", .take = [&](auto) { is_agreed = true; }}},
      .operands_are_a_command = true};
  const auto command = parse(syntax, arguments);
  if (!command) return 0;
  if (command->empty()) throw Error("no command to run; try 'stepwatch try -- python train.py'");
  check_program(command->front());
  if (session::is_disabled()) throw Error("a trial must be recorded; unset STEPWATCH_DISABLE");

  output::TryReport report;
  report.command = probes::command_text({command->begin(), command->end()});
  warn_of_trials(report.command, budget_s);
  if (!is_agreed) ask();
  return end_like(run_trials(*command, budget_s, format, std::move(report)));
}

}  // namespace stepwatch::cli
