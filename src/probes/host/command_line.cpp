#include "probes/host/command_line.hpp"

#include <string_view>
#include <utility>

#include "base/file.hpp"
#include "base/text.hpp"

namespace stepwatch::probes {
namespace {

/// Megatron's longest command lines fit, and a glob of a million files doesn't swell each rank's log.
constexpr std::size_t max_command_bytes = 8192;

std::string shell_word(const std::string& argument) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
  const std::size_t special = argument.find_first_not_of(plain);
  const bool is_plain = special == std::string::npos ? !argument.empty() : argument.substr(special) == "***";
  if (is_plain) return argument;
  std::string word = "'";
  for (const char c : argument) word += c == '\'' ? std::string{"'\\''"} : std::string{c};
  return word + "'";
}

}  // namespace

std::string command_text(std::vector<std::string> arguments) {
  std::string text;
  for (const std::string& argument : without_secrets(std::move(arguments))) {
    text.append(text.empty() ? "" : " ").append(shell_word(argument));
    if (text.size() > max_command_bytes) return text.substr(0, max_command_bytes) + "...";
  }
  return text;
}

std::string own_command_text() {
  const std::string bytes = read_text("/proc/self/cmdline");
  std::vector<std::string> arguments;
  for (std::string_view rest = bytes; !rest.empty();) arguments.emplace_back(take_until(rest, '\0'));
  // A process that has set its title leaves the rest of its arguments' room empty.
  while (!arguments.empty() && arguments.back().empty()) arguments.pop_back();
  return command_text(std::move(arguments));
}

}  // namespace stepwatch::probes
