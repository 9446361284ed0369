// What `stepwatch top` shows: a screen for a terminal, or a line for anything else.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "live/view.hpp"
#include "output/top/styled.hpp"

namespace stepwatch::output {

struct ScreenSize {
  std::size_t columns = 80;
  std::size_t rows = 24;
};

/// What the screen says besides the view.
struct TopCaptions {
  std::string_view run;
  std::string_view keys;
};

/// Exactly `size.rows` lines, none wider than the screen. The smaller it is, the more it keeps to what matters.
std::vector<std::string> top_screen(const analysis::LiveView& view, const TopCaptions& captions, ScreenSize size,
                                    Capabilities capabilities);

/// With its newline.
std::string top_line(const analysis::LiveView& view);

}  // namespace stepwatch::output
