// The sizes of what a model is given, and of what it generates.
#pragma once

#include <cstdint>

namespace stepwatch::log {

/// Of the first tensor among a forward's arguments.
struct ModelInput {
  static constexpr std::uint32_t max_size = (1U << 24U) - 1;

  std::uint32_t rows = 0;
  std::uint32_t width = 0;         ///< Zero unless it is a matrix of integers, as tokens are.
  bool is_repeated = false;        ///< It is the very tensor that the last forward got.
  bool may_be_time_first = false;  ///< The model has a layer that takes the batch in its second dimension.
  bool is_text = false;            ///< It is named `input_ids`, or the model has a result for each of its integers.

  [[nodiscard]] constexpr std::uint64_t tokens() const { return std::uint64_t{rows} * width; }

  [[nodiscard]] constexpr std::uint64_t value() const {
    return (std::uint64_t{width} << 27U) | (std::uint64_t{rows} << 3U) | (is_text ? 4U : 0U) |
           (may_be_time_first ? 2U : 0U) | (is_repeated ? 1U : 0U);
  }
  static constexpr ModelInput of_value(std::uint64_t value) {
    return {.rows = static_cast<std::uint32_t>(value >> 3U) & max_size,
            .width = static_cast<std::uint32_t>(value >> 27U) & max_size,
            .is_repeated = (value & 1U) != 0,
            .may_be_time_first = (value & 2U) != 0,
            .is_text = (value & 4U) != 0};
  }
};

/// All zero if unknown.
struct Generated {
  static constexpr std::uint32_t max_rows = (1U << 16U) - 1;
  static constexpr std::uint32_t max_width = (1U << 20U) - 1;

  std::uint32_t rows = 0;
  std::uint32_t prompt_width = 0;
  std::uint32_t new_width = 0;

  [[nodiscard]] constexpr std::uint64_t value() const {
    if (rows > max_rows || prompt_width > max_width || new_width > max_width) return 0;
    return (std::uint64_t{new_width} << 36U) | (std::uint64_t{prompt_width} << 16U) | rows;
  }
  static constexpr Generated of_value(std::uint64_t value) {
    return {.rows = static_cast<std::uint32_t>(value) & max_rows,
            .prompt_width = static_cast<std::uint32_t>(value >> 16U) & max_width,
            .new_width = static_cast<std::uint32_t>(value >> 36U) & max_width};
  }
};

}  // namespace stepwatch::log
