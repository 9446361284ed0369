// A place in the job's Python code where the training thread was found, outside every phase.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stepwatch::log {

struct Site {
  /// The values are part of the file format.
  enum class Work : char {
    own = 'o',        ///< The job's own code, or a library that it chose.
    training = 't',   ///< What any loop does around the model: the loss, clipping and zeroing gradients.
    framework = 'f',  ///< A trainer's loop.
  };

  Work work = Work::own;
  std::int64_t line = 0;
  std::string function;
  std::string callee;  ///< The Python function that it had called, if any.
  std::string file;

  auto operator<=>(const Site&) const = default;

  /// `file:line in function`.
  [[nodiscard]] std::string where() const { return file + ":" + std::to_string(line) + " in " + function; }
};

/// The value of a `site.N` property.
std::string site_text(const Site& site);
std::optional<Site> parse_site(std::string_view text);

inline constexpr unsigned site_weight_bits = 8;
inline constexpr std::uint64_t site_weight_mask = (1U << site_weight_bits) - 1;

/// The value of a `site_sample` event: the site's number, and the milliseconds that the sample stands for.
constexpr std::uint64_t site_sample_value(std::uint64_t site, std::uint64_t weight_ms) {
  return (site << site_weight_bits) | (weight_ms & site_weight_mask);
}

}  // namespace stepwatch::log
