#include "log/site.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace stepwatch::log {

std::string site_text(const Site& site) {
  const auto one_line = [](std::string text) {
    std::ranges::replace(text, '\n', ' ');
    return text + '\n';
  };
  return static_cast<char>(site.work) + one_line(std::to_string(site.line)) + one_line(site.function) +
         one_line(site.callee) + site.file;
}

std::optional<Site> parse_site(std::string_view text) {
  std::array<std::string_view, 3> lines;
  for (std::string_view& line : lines) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos) return std::nullopt;
    line = text.substr(0, end);
    text.remove_prefix(end + 1);
  }
  const auto number = lines[0].empty() ? std::nullopt : parse_integer(lines[0].substr(1));
  if (!number) return std::nullopt;
  return Site{.work = Site::Work{lines[0].front()},
              .line = *number,
              .function = std::string{lines[1]},
              .callee = std::string{lines[2]},
              .file = std::string{text}};
}

}  // namespace stepwatch::log
