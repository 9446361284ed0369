// A collective, and the group of ranks that takes part in it.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::log {

/// The numbers are part of the file format.
enum class CollectiveKind : std::uint8_t {
  unknown,
  all_reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  broadcast,
  reduce,
  gather,
  scatter,
  barrier,
  send,
  recv,
};

/// Public: they are in the reports.
inline constexpr auto collective_names =
    std::to_array<std::string_view>({"unknown", "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast",
                                     "reduce", "gather", "scatter", "barrier", "send", "recv"});

constexpr std::string_view name_of(CollectiveKind kind) { return collective_names[static_cast<std::size_t>(kind)]; }
constexpr bool is_point_to_point(CollectiveKind kind) {
  return kind == CollectiveKind::send || kind == CollectiveKind::recv;
}

struct Collective {
  static constexpr std::uint16_t max_group = (1U << 11U) - 1;
  static constexpr std::uint64_t max_bytes = (std::uint64_t{1} << 40U) - 1;

  CollectiveKind kind = CollectiveKind::unknown;
  std::uint16_t group = 0;  ///< The N of `group.N`, or 0 if unknown.
  std::uint64_t bytes = 0;  ///< Of the whole tensor, or 0 if unknown.
  /// It was started earlier, and is now waited for. Without a group, it is the latest of its kind.
  bool is_awaited = false;

  [[nodiscard]] constexpr std::uint64_t value() const {
    return (std::min(bytes, max_bytes) << 16U) | (std::uint64_t{group <= max_group ? group : 0U} << 5U) |
           (is_awaited ? 16U : 0U) | static_cast<std::uint64_t>(kind);
  }
  static constexpr Collective of_value(std::uint64_t value) {
    const std::uint64_t kind = value & 15U;
    return {.kind = static_cast<CollectiveKind>(kind < collective_names.size() ? kind : 0),
            .group = static_cast<std::uint16_t>((value >> 5U) & max_group),
            .bytes = (value >> 16U) & max_bytes,
            .is_awaited = (value & 16U) != 0};
  }
};

/// What a group's ranks share out among them.
enum class GroupRole : std::uint8_t { none, data, tensor, pipeline, context };

inline constexpr auto group_role_names = std::to_array<std::string_view>({"", "data", "tensor", "pipeline", "context"});

/// Ranks at even distances. A group of any size is usually one.
struct RankRange {
  std::uint32_t first = 0;
  std::uint32_t stride = 1;
  std::uint32_t count = 1;

  auto operator<=>(const RankRange&) const = default;
};

struct ProcessGroup {
  GroupRole role = GroupRole::none;
  std::string description;  ///< PyTorch's `group_desc`.
  std::string backend;
  std::vector<RankRange> ranges;

  [[nodiscard]] std::size_t size() const;
  /// In the group's own order, which is that of a pipeline's stages.
  [[nodiscard]] std::vector<std::int64_t> ranks() const;
  /// Its role, or else its description.
  [[nodiscard]] std::string_view name() const;
};

/// The value of `group.N`. Without a `role`, readers go by the description.
std::string group_text(std::string_view role, std::string_view description, std::string_view backend,
                       std::span<const std::int64_t> ranks);
std::optional<ProcessGroup> parse_group(std::string_view text);

}  // namespace stepwatch::log
