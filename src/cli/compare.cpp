#include <cmath>
#include <cstdio>
#include <filesystem>
#include <set>
#include <utility>

#include "base/sweeper.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "log/directory.hpp"
#include "output/comparison/comparison.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

constexpr int regression_status = 1;

using ComparisonFormat = std::string (*)(const analysis::Comparison&);

ComparisonFormat comparison_format(std::string_view name) {
  if (name == "text") return output::text_comparison;
  if (name == "json") return output::json_comparison;
  if (name == "markdown") return output::markdown_comparison;
  throw Error("--format is " + in_quotes(name) + "; give text, json or markdown");
}

double gate_limit(std::string_view text) {
  const double percent =
      parse_number<double>(text.ends_with('%') ? text.substr(0, text.size() - 1) : text).value_or(-1);
  if (std::signbit(percent)) {
    throw Error("--fail-above is " + in_quotes(text) + "; give a percentage from 0 up, such as 5");
  }
  return percent / 100;
}

/// The operands, which `--to` divides.
class RunLists {
 public:
  void add(std::string_view path) {
    if (!log::is_stray_match(path)) (has_divider_ ? after_ : before_).emplace_back(path);
  }
  void divide(std::string_view first_new) {
    has_divider_ = true;
    add(first_new);
  }

  /// Throws Error.
  [[nodiscard]] std::pair<std::vector<std::string>, std::vector<std::string>> sides() const {
    if (has_divider_ && !before_.empty() && !after_.empty()) return {before_, after_};
    if (!has_divider_ && before_.size() == 2) return {std::vector{before_.front()}, std::vector{before_.back()}};
    throw Error("give two runs as 'BASE NEW', or more as 'BASE... --to NEW...'");
  }

 private:
  std::vector<std::string> before_;
  std::vector<std::string> after_;
  bool has_divider_ = false;
};

std::vector<analysis::ComparedRun> load_side(const std::vector<std::string>& paths, const analysis::Options& options) {
  std::vector<analysis::ComparedRun> side;
  std::set<std::filesystem::path> log_names;  // A log's name is unique, so one that comes again is a copy.
  for (const std::string& path : paths) {
    for (const std::filesystem::path& file : log::list_logs(path)) {
      if (log_names.insert(file.filename()).second) continue;
      throw Error(in_quotes(path) + " repeats a run of its side, which would hide noise; give each run once");
    }
    try {
      side.push_back(analysis::to_compare(path, load_for_report({path}, options)));
    } catch (const Error& error) {
      throw Error("cannot compare " + in_quotes(path) + ": " + error.what());
    }
  }
  return side;
}

}  // namespace

int compare_command(std::span<char*> arguments) {
  ComparisonFormat format = output::text_comparison;
  std::filesystem::path output;
  std::optional<double> limit;
  analysis::Options options;
  RunLists lists;
  Syntax syntax{
      .usage = "compare [OPTION...] BASE NEW\n       stepwatch compare [OPTION...] BASE... --to NEW...",
      .description =
          "Says how the time per token or sample changed, in which phases, and whether that is more than noise.\n"
          "Each directory is one run. Three or more a side also show how much whole runs differ.",
      .options = {{.name = "to",
                   .value_name = "NEW...",
                   .help = "the new runs; those before it are the base",
                   .take = [&](auto path) { lists.divide(path); }},
                  {.name = "fail-above",
                   .value_name = "PERCENT",
                   .help = "exit 1 if the new side is confidently more than this much slower",
                   .take = [&](auto text) { limit = gate_limit(text); }},
                  {.name = "format",
                   .value_name = "FORMAT",
                   .help = "text (default), json or markdown",
                   .take = [&](auto name) { format = comparison_format(name); }},
                  output_option(output)},
      .take_operand = [&](auto path) { lists.add(path); }};
  add_step_options(syntax, options);
  const auto rest = parse(syntax, arguments);
  if (!rest) return 0;
  for (const char* path : *rest) lists.add(path);

  const auto [base_paths, new_paths] = lists.sides();
  const Sweeper sweeper;
  std::vector<analysis::ComparedRun> base = load_side(base_paths, options);
  const analysis::Comparison comparison = analysis::compare(std::move(base), load_side(new_paths, options), limit);
  write_output(output, format(comparison));
  if (!comparison.fails()) return 0;
  if (!is_stdout(output)) std::fputs(output::text_comparison(comparison).c_str(), stderr);  // A CI log says why.
  return regression_status;
}

}  // namespace stepwatch::cli
