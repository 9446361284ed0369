#include "log/collective.hpp"

#include <utility>

#include "base/text.hpp"
#include "log/properties.hpp"
#include "log/torch_names.hpp"

namespace stepwatch::log {
namespace {

GroupRole role_described_as(std::string_view description) {
  namespace known = torch_names::groups;
  const auto is_among = [description](const auto& names) { return std::ranges::count(names, description) > 0; };
  if (is_among(known::tensor)) return GroupRole::tensor;
  if (is_among(known::pipeline)) return GroupRole::pipeline;
  if (is_among(known::context)) return GroupRole::context;
  const auto begins = [description](std::string_view prefix) { return description.starts_with(prefix); };
  return std::ranges::any_of(known::data_prefixes, begins) ? GroupRole::data : GroupRole::none;
}

}  // namespace

std::size_t ProcessGroup::size() const {
  std::size_t count = 0;
  for (const RankRange& range : ranges) count += range.count;
  return count;
}

std::vector<std::int64_t> ProcessGroup::ranks() const {
  std::vector<std::int64_t> all;
  for (const auto& [first, stride, count] : ranges) {
    for (std::int64_t i = 0; std::cmp_less(i, count); ++i) all.push_back(first + (i * stride));
  }
  return all;
}

std::string_view ProcessGroup::name() const {
  if (role != GroupRole::none) return group_role_names[static_cast<std::size_t>(role)];
  if (description == torch_names::groups::world) return "world";
  return description.empty() || description == torch_names::groups::unnamed ? "unnamed" : std::string_view{description};
}

std::string group_text(std::string_view role, std::string_view description, std::string_view backend,
                       std::span<const std::int64_t> ranks) {
  std::string text = as_line(std::string{role}) + as_line(std::string{description}) + as_line(std::string{backend});
  while (!ranks.empty()) {
    const std::int64_t stride = ranks.size() > 1 && ranks[1] > ranks[0] ? ranks[1] - ranks[0] : 1;
    std::size_t count = 1;
    while (count < ranks.size() && ranks[count] == ranks[count - 1] + stride) ++count;
    text += std::to_string(ranks[0]) + ' ' + std::to_string(stride) + ' ' + std::to_string(count) + '\n';
    ranks = ranks.subspan(count);
  }
  return text;
}

std::optional<ProcessGroup> parse_group(std::string_view text) {
  ProcessGroup group;
  const auto* const role = std::ranges::find(group_role_names, take_until(text, '\n'));
  group.description = take_until(text, '\n');
  group.backend = take_until(text, '\n');
  if (role != group_role_names.end()) group.role = static_cast<GroupRole>(role - group_role_names.begin());
  if (group.role == GroupRole::none) group.role = role_described_as(group.description);
  for (std::uint64_t size = 0; !text.empty();) {
    const RankRange range{.first = take_number(text), .stride = take_number(text), .count = take_number(text, '\n')};
    size += range.count;
    const std::uint64_t last = range.first + (std::uint64_t{range.stride} * (range.count - 1));
    if (range.count == 0 || range.stride == 0 || std::max(size, last) > max_ranks) return std::nullopt;
    group.ranges.push_back(range);
  }
  return group.ranges.empty() ? std::nullopt : std::optional{group};
}

}  // namespace stepwatch::log
