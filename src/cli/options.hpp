// A command's options as a table, from which both the parsing and the help come.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "job/job.hpp"

namespace stepwatch::cli {

struct Option {
  const char* name;
  std::string_view value_name;  ///< Empty for a flag.
  std::string_view help;
  std::function<void(std::string_view value)> take;
  char letter = 0;
  /// Whether the argument after its value is a further one.
  bool (*takes_too)(std::string_view argument) = nullptr;
};

struct Syntax {
  std::string_view usage;
  std::string_view description;
  std::vector<Option> options;
  /// The first operand starts another program's command line, whose options are not ours.
  bool operands_are_a_command = false;
  /// For a command to which their place among the options matters. Only those after `--` are then returned.
  std::function<void(std::string_view operand)> take_operand = nullptr;
};

/// Returns the operands, or nothing if it has printed the help instead. Throws Error.
std::optional<std::span<char*>> parse(const Syntax& syntax, std::span<char*> arguments);

/// The value of `--interval`. Throws Error.
std::chrono::seconds interval_from(std::string_view text);

/// `-o FILE`, which sets `output`.
Option output_option(std::filesystem::path& output);
Option directory_option(std::filesystem::path& directory);

/// Adds the options that every command that analyses takes.
void add_step_options(Syntax& syntax, analysis::Options& options);

/// Adds those, and the options for MFU.
void add_analysis_options(Syntax& syntax, analysis::Options& options);

}  // namespace stepwatch::cli
