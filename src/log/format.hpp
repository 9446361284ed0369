// The framing of a log file. docs/reference/log-format.md is the specification.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stepwatch::log {

static_assert(std::endian::native == std::endian::little, "integers are copied to the file as they are");

inline constexpr std::string_view file_magic = "STEPWLOG";
inline constexpr std::uint32_t format_version = 1;
inline constexpr std::size_t file_header_size = file_magic.size() + sizeof(format_version);

// A chunk is: marker (2 bytes), CRC-32C of all that follows (4), type (1), payload length (3), payload.
inline constexpr std::string_view chunk_marker = "\xC5\x57";
inline constexpr std::size_t chunk_crc_offset = 2;
inline constexpr std::size_t chunk_type_offset = 6;
inline constexpr std::size_t chunk_length_offset = 7;
inline constexpr std::size_t chunk_length_size = 3;
inline constexpr std::size_t chunk_header_size = 10;
inline constexpr std::size_t max_chunk_payload = (std::size_t{1} << (8 * chunk_length_size)) - 1;

enum class ChunkType : std::uint8_t { facts = 1, events = 2 };
enum class FactKind : std::uint8_t { property = 1, name = 2 };

// An event is a tag byte, then whichever of its time and value the tag says have changed.
inline constexpr std::uint8_t tag_kind_mask = 0x3F;
inline constexpr std::uint8_t tag_has_time = 0x40;
inline constexpr std::uint8_t tag_has_value = 0x80;
// In place of a kind: `device_mark` and `device_reached`, without a number that is one more than the chunk's last.
inline constexpr std::uint8_t next_mark_tag = 58;
inline constexpr std::uint8_t next_reached_tag = 59;

}  // namespace stepwatch::log
