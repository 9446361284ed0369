#include "output/top/styled.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/terminal.hpp"
#include "base/text.hpp"

namespace stepwatch::output {
namespace {

constexpr std::string_view ellipsis = "…";

/// Calls `visit(character, columns)` for each printable character.
template <typename Visit>
void for_each_character(std::string_view raw, Visit visit) {
  const std::string text = printable(raw);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view character = rest.substr(0, character_length(rest));
    const bool is_wide = character.size() > 2 && fmt::formatted_size("{:2}", character) == character.size();
    visit(character, is_wide ? 2U : 1U);
    rest.remove_prefix(character.size());
  }
}

std::string_view in_ascii(std::string_view character) {
  constexpr auto look_alikes = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"█▇▆▉▊▋▌", "#"}, {"▅▄▃", ":"}, {"▂▁", "_"}, {"▍▎▏", "|"}, {"·", "-"}, {ellipsis, "~"}});
  if (character.size() == 1) return character;
  for (const auto& [characters, stand_in] : look_alikes) {
    if (characters.find(character) != std::string_view::npos) return stand_in;
  }
  return "?";
}

}  // namespace

std::size_t columns_of(const StyledLine& line) {
  std::size_t columns = 0;
  for (const StyledText& part : line) {
    for_each_character(part.text, [&columns](std::string_view, std::size_t width) { columns += width; });
  }
  return columns;
}

std::string rendered(const StyledLine& line, std::size_t columns, Capabilities capabilities) {
  if (columns == 0) return {};
  const auto shown = [capabilities](std::string_view character) {
    return capabilities.unicode ? character : in_ascii(character);
  };
  const bool is_cut = columns_of(line) > columns;
  const std::size_t room = is_cut ? columns - 1 : columns;
  std::size_t used = 0;
  std::string out;
  for (const auto& [raw, style] : line) {
    std::string text;
    for_each_character(raw, [&](std::string_view character, std::size_t width) {
      used += width;
      if (used <= room) text += shown(character);
    });
    if (used > room) text += shown(ellipsis);
    out += capabilities.colour && !style.empty() && !text.empty() ? fmt::format("\x1b[{}m{}\x1b[m", style, text) : text;
    if (used > room) break;
  }
  return out;
}

}  // namespace stepwatch::output
