// Turns facts and events into the bytes of a log. No I/O.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "log/event.hpp"
#include "log/format.hpp"
#include "log/properties.hpp"
#include "log/varint.hpp"

namespace stepwatch::log {

std::string file_header();

// Encoded facts may be concatenated, and then framed by `facts_chunk`.
std::string property_fact(std::string_view key, std::string_view value);
std::string property_facts(const Properties& properties);
std::string name_fact(std::uint64_t id, std::string_view text);
std::string facts_chunk(std::string_view facts);

/// Builds chunks of events, one after another, in one buffer that never grows.
class EventEncoder {
 public:
  static constexpr std::size_t max_events = 8192;

  /// Starts a chunk whose events are no earlier than `base_ns`.
  void begin(std::uint64_t stream, std::int64_t base_ns);

  /// At most `max_events` to a chunk. An event that is earlier than the last one takes that one's time.
  void add(const Event& event) {
    auto tag = static_cast<std::uint8_t>(static_cast<std::uint8_t>(event.kind) & tag_kind_mask);
    std::uint64_t value = event.value;
    if (event.kind == Kind::device_mark && value == next_mark(last_values_[tag])) {
      last_values_[std::exchange(tag, next_mark_tag)] = std::exchange(value, 0);
    } else if (event.kind == Kind::device_reached && (value & mark_number_mask) == next_mark(last_values_[tag])) {
      last_values_[std::exchange(tag, next_reached_tag)] = std::exchange(value, value >> mark_number_bits);
    }
    std::uint64_t& last_value = last_values_[tag];
    char* out = end_ + 1;
    if (event.time_ns > time_ns_) {
      tag |= tag_has_time;
      out = put_varint(out, static_cast<std::uint64_t>(event.time_ns - time_ns_));
      time_ns_ = event.time_ns;
    }
    if (value != last_value) {
      tag |= tag_has_value;
      out = put_varint(out, value);
      last_value = value;
    }
    *end_ = static_cast<char>(tag);
    end_ = out;
  }

  /// The framed chunk, valid until the next `begin`. Empty if it has no events.
  std::string_view finish();

  [[nodiscard]] std::int64_t time_ns() const { return time_ns_; }

 private:
  using Buffer = std::array<char, chunk_header_size + ((max_events + 1) * (1 + (2 * max_varint_size)))>;

  std::unique_ptr<Buffer> buffer_ = std::make_unique_for_overwrite<Buffer>();
  char* first_event_ = nullptr;
  char* end_ = nullptr;
  std::int64_t time_ns_ = 0;
  std::array<std::uint64_t, tag_kind_mask + 1> last_values_{};
};

/// Appends `events`, which are in time order, as chunks of the stream `id`. For a log that is made whole.
inline void append_stream(std::uint64_t id, std::span<const Event> events, std::string& bytes) {
  EventEncoder encoder;
  while (!events.empty()) {
    const auto chunk = events.first(std::min(events.size(), EventEncoder::max_events));
    encoder.begin(id, chunk.front().time_ns);
    for (const Event& event : chunk) encoder.add(event);
    bytes += encoder.finish();
    events = events.subspan(chunk.size());
  }
}

}  // namespace stepwatch::log
