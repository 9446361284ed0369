// The page's own files. cmake/Page.cmake builds them into the program.
#pragma once

#include <string_view>

namespace stepwatch::output::html {

struct Asset {
  std::string_view text;
  std::string_view sha256;  ///< In hexadecimal.
};

extern const std::string_view page_markup;
extern const Asset page_style;
extern const Asset page_script;

}  // namespace stepwatch::output::html
