// What MFU is computed from, as a job records it or the reader of a run gives it.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "base/text.hpp"

namespace stepwatch::log {

inline constexpr std::array<std::string_view, 5> dtype_names{"fp32", "tf32", "fp16", "bf16", "fp8"};

struct Flops {
  std::optional<double> per_step;    ///< Of one rank.
  std::optional<std::size_t> dtype;  ///< An index into `dtype_names`.
  std::optional<double> peak_per_s;  ///< Of one device.
};

constexpr std::optional<std::size_t> dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < dtype_names.size(); ++i) {
    if (dtype_names[i] == name) return i;
  }
  return std::nullopt;
}

/// The bounds are far beyond any job, and keep products and ratios finite.
constexpr bool is_flops_amount(double value) { return value >= 1e-12 && value <= 1e40; }

/// The whole of `text` as such an amount, as in 3.2e12.
inline std::optional<double> parse_flops_amount(std::string_view text) {
  const auto value = parse_number<double>(text);
  return value && is_flops_amount(*value) ? value : std::nullopt;
}

/// Checks what a user gave. Throws Error.
Flops checked_flops(std::optional<double> per_step, std::optional<std::string_view> dtype,
                    std::optional<double> peak_tflops);

}  // namespace stepwatch::log
