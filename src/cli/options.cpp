#include "cli/options.hpp"

#include <getopt.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/output.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

/// getopt's code for an option without a letter is this plus its index.
constexpr int first_long_code = 256;
/// Its code for an operand, if the letters start with a dash.
constexpr int operand_code = 1;

std::string help_text(const Syntax& syntax) {
  constexpr std::size_t column = 28;
  std::string text =
      "Usage: stepwatch " + std::string{syntax.usage} + "\n\n" + std::string{syntax.description} + "\n\n";
  for (const Option& option : syntax.options) {
    std::string left = option.letter != 0 ? std::string{"  -"} + option.letter + ", --" : "      --";
    left.append(option.name).append(" ").append(option.value_name);
    left.resize(std::max(column, left.size() + 1), ' ');
    text.append(left).append(option.help).append("\n");
  }
  return text;
}

/// What is wrong with the option that getopt has just refused.
std::string complaint_about(int code, std::span<char*> arguments) {
  const std::string given = optopt != 0 && optopt < first_long_code && code == '?'
                                ? std::string{'-', static_cast<char>(optopt)}
                                : arguments[static_cast<std::size_t>(optind) - 1];
  return code == '?' ? "unknown option " + in_quotes(given) : in_quotes(given) + " needs a value";
}

void take_further_values(const Option& option, std::span<char*> arguments) {
  for (const char* next : arguments.subspan(static_cast<std::size_t>(optind))) {
    if (option.takes_too == nullptr || !option.takes_too(next)) return;
    option.take(next);
    ++optind;
  }
}

std::size_t whole_number(std::string_view option, std::string_view text, std::int64_t min) {
  const auto number = parse_integer(text);
  if (!number || *number < min) {
    throw Error("--" + std::string{option} + " is " + in_quotes(text) + "; give a whole number from " +
                std::to_string(min) + " up");
  }
  return static_cast<std::size_t>(*number);
}

double positive_number(std::string_view option, std::string_view text) {
  const auto number = log::parse_flops_amount(text);
  if (!number) {
    throw Error("--" + std::string{option} + " is " + in_quotes(text) +
                "; give a positive number, such as 312 or 3.2e12");
  }
  return *number;
}

}  // namespace

std::optional<std::span<char*>> parse(const Syntax& syntax, std::span<char*> arguments) {
  std::string letters = syntax.operands_are_a_command ? "+:h" : ":h";
  if (syntax.take_operand) letters.insert(0, "-");
  std::vector<::option> table;
  for (const Option& option : syntax.options) {
    const int code = option.letter != 0 ? option.letter : first_long_code + static_cast<int>(table.size());
    table.push_back({.name = option.name,
                     .has_arg = option.value_name.empty() ? no_argument : required_argument,
                     .flag = nullptr,
                     .val = code});
    if (option.letter != 0) letters += {option.letter, ':'};
  }
  table.push_back({.name = "help", .has_arg = no_argument, .flag = nullptr, .val = 'h'});
  table.emplace_back();

  const std::string remedy = "; see 'stepwatch " + std::string{arguments.front()} + " --help'";
  const auto count = static_cast<int>(arguments.size());
  for (int code = 0; (code = ::getopt_long(count, arguments.data(), letters.c_str(), table.data(), nullptr)) != -1;) {
    if (code == 'h') {
      write_output({}, help_text(syntax));
      return std::nullopt;
    }
    if (code == operand_code) {
      syntax.take_operand(optarg);
      continue;
    }
    if (code == '?' || code == ':') throw Error(complaint_about(code, arguments) + remedy);
    const Option& option =
        syntax.options[static_cast<std::size_t>(std::ranges::find(table, code, &::option::val) - table.begin())];
    const std::string_view value = option.value_name.empty() ? "" : optarg;
    if (!option.value_name.empty() && (value.empty() || value == "--")) {
      throw Error(std::string{"'--"}.append(option.name).append("' needs a value").append(remedy));
    }
    option.take(value);
    take_further_values(option, arguments);
  }
  return arguments.subspan(static_cast<std::size_t>(optind));
}

std::chrono::seconds interval_from(std::string_view text) {
  constexpr std::size_t longest_s = 86'400;  // Far more would overflow a clock's nanoseconds.
  return std::chrono::seconds{std::min(whole_number("interval", text, 1), longest_s)};
}

Option output_option(std::filesystem::path& output) {
  return {.name = "output",
          .value_name = "FILE",
          .help = "write to FILE instead of stdout",
          .take = [&output](auto path) { output = path; },
          .letter = 'o'};
}

Option directory_option(std::filesystem::path& directory) {
  return {.name = "dir",
          .value_name = "DIR",
          .help = "a new or empty directory for the run (default: in stepwatch-runs/)",
          .take = [&directory](auto path) { directory = path; }};
}

void add_step_options(Syntax& syntax, analysis::Options& options) {
  syntax.options.push_back({.name = "warmup",
                            .value_name = "N",
                            .help = "leave the first N steps out of rates and phases (default: detected)",
                            .take = [&options](auto text) { options.warmup = whole_number("warmup", text, 0); }});
  syntax.options.push_back(
      {.name = "data-parallel",
       .value_name = "N",
       .help = "the number of ranks that have batches of their own (default: all)",
       .take = [&options](auto text) { options.data_parallel = whole_number("data-parallel", text, 1); }});
}

void add_analysis_options(Syntax& syntax, analysis::Options& options) {
  add_step_options(syntax, options);
  log::Flops& flops = options.flops;
  syntax.options.push_back({.name = "flops-per-step",
                            .value_name = "N",
                            .help = "one rank's FLOPs in a step, for MFU (default: as the job set them)",
                            .take = [&flops](auto text) { flops.per_step = positive_number("flops-per-step", text); }});
  syntax.options.push_back({.name = "dtype",
                            .value_name = "TYPE",
                            .help = "the peak that MFU is of: fp32, tf32, fp16, bf16 (default) or fp8",
                            .take = [&flops](auto text) { flops.dtype = log::checked_flops({}, text, {}).dtype; }});
  syntax.options.push_back(
      {.name = "peak-tflops",
       .value_name = "N",
       .help = "one device's peak in TFLOP/s (default: from a table of GPUs)",
       .take = [&flops](auto text) { flops.peak_per_s = 1e12 * positive_number("peak-tflops", text); }});
}

}  // namespace stepwatch::cli
