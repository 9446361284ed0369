#include "log/step_range.hpp"

#include "base/text.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::log {

StepRange parse_step_range(std::string_view source, std::string_view text) {
  const std::size_t colon = text.find(':');
  bool is_valid = true;
  const auto bound = [&is_valid](std::string_view digits) -> std::optional<std::uint64_t> {
    const std::int64_t number = parse_integer(digits).value_or(-1);
    is_valid = is_valid && (digits.empty() || number >= 0);
    return digits.empty() ? std::nullopt : std::optional{static_cast<std::uint64_t>(number)};
  };
  const StepRange range{.first = bound(text.substr(0, colon)),
                        .last = bound(colon == std::string_view::npos ? text : text.substr(colon + 1))};
  if (!is_valid || (range.last && range.first > range.last)) {
    throw Error(std::string{source} + " is " + in_quotes(text) + "; give FIRST:LAST, as in 100:120, 100: or :20");
  }
  return range;
}

}  // namespace stepwatch::log
