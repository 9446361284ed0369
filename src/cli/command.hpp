// The program's commands. To add one, write its file in this folder and name it here and in main.cpp.
#pragma once

#include <span>
#include <string_view>

namespace stepwatch::cli {

struct Command {
  std::string_view name;
  std::string_view summary;
  /// Takes the arguments from the command's name on, and returns the exit status. Throws Error.
  int (*run)(std::span<char*> arguments);
};

int run_command(std::span<char*> arguments);
int try_command(std::span<char*> arguments);
int report_command(std::span<char*> arguments);
int compare_command(std::span<char*> arguments);
int top_command(std::span<char*> arguments);
int export_command(std::span<char*> arguments);
int import_command(std::span<char*> arguments);

}  // namespace stepwatch::cli
