// The values that several JSON formats have.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/text.hpp"
#include "diagnose/cause.hpp"

namespace stepwatch::output {

using Json = nlohmann::ordered_json;

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// Bytes that are not UTF-8 are replaced.
inline std::string json_text(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// A log has only text.
inline Json setting_value(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  const auto number = parse_integer(text);
  return number ? Json(*number) : Json(text);
}

inline Json change_json(const analysis::Change& change) {
  return {{"setting", change.setting}, {"from", setting_value(change.from)}, {"to", setting_value(change.to)}};
}

}  // namespace stepwatch::output
