// How text and numbers get into the page.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace stepwatch::output::html {

/// Any bytes, as markup that shows them and does nothing else, in an element or in a quoted attribute.
std::string text(std::string_view bytes);

std::string base64(std::string_view bytes);

/// Values of zero and up, to within 0.04%, as base64 of two bytes each. script/run.js reads them back.
std::string packed(std::span<const float> values);

}  // namespace stepwatch::output::html
