// Turns the bytes of a log back into facts and events, keeping all that is intact. No I/O.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/spill_vector.hpp"
#include "log/event.hpp"
#include "log/format.hpp"
#include "log/properties.hpp"
#include "log/varint.hpp"

namespace stepwatch::log {

/// One thread's events in time order, as the payloads of its chunks.
using Stream = SpillVector<std::string_view>;

/// An index of a log. It points into the bytes that it was made from.
struct Contents {
  Properties properties;
  std::map<std::uint64_t, std::string> names;
  std::map<std::uint64_t, Stream> streams;
  std::uint64_t damaged_bytes = 0;  ///< In chunks that fail their checksum.
  std::uint64_t torn_bytes = 0;     ///< In a last chunk that is cut short, as one that is being written is.

  [[nodiscard]] std::string_view name(std::uint64_t id) const {
    const auto found = names.find(id);
    return found == names.end() ? std::string_view{"(name lost)"} : found->second;
  }
};

/// Adds a file's bytes to `contents`. Throws Error if they are no log, or one of a newer format.
void index_file(std::string_view bytes, Contents& contents);

/// Times are kept below this (146 years), so that sums and differences of them can't overflow.
inline constexpr std::uint64_t time_limit_ns = std::uint64_t{1} << 62U;

/// The wall clock at the log's origin.
inline std::int64_t unix_origin_ns(const Properties& properties) {
  return std::clamp<std::int64_t>(integer_of(properties, key::origin_unix_ns).value_or(0), 0, time_limit_ns - 1);
}

/// The latest value of each kind in a chunk, which begins as zero. Chunks are short, so clearing them all takes longer.
class LastValues {
 public:
  [[nodiscard]] std::uint64_t of(std::uint8_t kind) const { return ((are_set_ >> kind) & 1U) != 0 ? values_[kind] : 0; }
  std::uint64_t set(std::uint8_t kind, std::uint64_t value) {
    are_set_ |= std::uint64_t{1} << kind;
    return values_[kind] = value;
  }
  void clear() { are_set_ = 0; }

 private:
  std::array<std::uint64_t, tag_kind_mask + 1> values_{};
  std::uint64_t are_set_ = 0;
};

/// Calls `visit(event)` for each event, also those of kinds that this version doesn't know.
template <typename Visit>
void for_each_event(const Stream& stream, Visit visit) {
  std::uint64_t time_ns = 0;
  LastValues values;
  for (std::string_view in : stream) {
    std::uint64_t base_ns = 0;
    if (!take_varint(in, base_ns) || base_ns >= time_limit_ns) continue;
    time_ns = std::max(time_ns, base_ns);
    values.clear();
    while (!in.empty()) {
      const auto tag = static_cast<std::uint8_t>(in.front());
      auto kind = static_cast<std::uint8_t>(tag & tag_kind_mask);
      in.remove_prefix(1);
      std::uint64_t delta_ns = 0;
      if ((tag & tag_has_time) != 0 && (!take_varint(in, delta_ns) || delta_ns >= time_limit_ns - time_ns)) break;
      std::uint64_t value = 0;
      if ((tag & tag_has_value) != 0 && !take_varint(in, value)) break;
      value = (tag & tag_has_value) != 0 ? values.set(kind, value) : values.of(kind);
      time_ns += delta_ns;
      if (kind == next_mark_tag) {
        kind = static_cast<std::uint8_t>(Kind::device_mark);
        value = values.set(kind, next_mark(values.of(kind)));
      } else if (kind == next_reached_tag) {
        kind = static_cast<std::uint8_t>(Kind::device_reached);
        value = values.set(kind, reached_value(next_mark(values.of(kind)), value));
      }
      visit(Event{.time_ns = static_cast<std::int64_t>(time_ns), .kind = Kind{kind}, .value = value});
    }
  }
}

}  // namespace stepwatch::log
