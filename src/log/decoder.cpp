#include "log/decoder.hpp"

#include <cstring>
#include <optional>
#include <set>

#include "base/text.hpp"
#include "log/crc32c.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::log {
namespace {

// How far into a file without the magic an intact chunk must be, for it to be a damaged log and not something else.
constexpr std::size_t first_chunk_reach = std::size_t{1} << 20U;
// Each false marker costs a checksum over the length that it claims. Real damage costs about the file's size.
constexpr std::size_t wasted_checksum_ratio = 8;
// The payload of a chunk with one event, `gap`, at the time of the event before it.
constexpr std::array<char, 2> gap_payload{0, static_cast<char>(Kind::gap)};

std::uint32_t read_integer(std::string_view bytes, std::size_t offset, std::size_t size) {
  std::uint32_t value = 0;
  std::memcpy(&value, &bytes[offset], size);
  return value;
}

void check_version(std::string_view bytes) {
  if (bytes.size() < file_header_size) return;
  const std::uint32_t version = read_integer(bytes, file_magic.size(), sizeof version);
  if (version > format_version) {
    throw Error("it has format " + std::to_string(version) + ", and this stepwatch reads up to format " +
                std::to_string(format_version) + "; upgrade stepwatch");
  }
}

/// The size that the chunk at the front of `bytes` claims to have.
std::size_t claimed_size(std::string_view bytes) {
  if (bytes.size() < chunk_header_size) return chunk_header_size;
  return chunk_header_size + read_integer(bytes, chunk_length_offset, chunk_length_size);
}

class ChunkFinder {
 public:
  explicit ChunkFinder(std::size_t file_size)
      : checksum_budget_(wasted_checksum_ratio * (file_size + max_chunk_payload)) {}

  /// Where the next intact chunk starts, or the size of `bytes` if none does.
  std::size_t find(std::string_view bytes) {
    std::size_t at = 0;
    while (at < bytes.size() && !is_intact(bytes.substr(at), at > 0)) at = bytes.find(chunk_marker, at + 1);
    return std::min(at, bytes.size());
  }

 private:
  bool is_intact(std::string_view bytes, bool is_amid_damage) {
    const std::size_t size = claimed_size(bytes);
    if (size > bytes.size() || size > checksum_budget_ || !bytes.starts_with(chunk_marker)) return false;
    const ChunkType type{static_cast<std::uint8_t>(bytes[chunk_type_offset])};
    if (is_amid_damage && type != ChunkType::facts && type != ChunkType::events) return false;
    const bool matches = crc32c(bytes.substr(chunk_type_offset, size - chunk_type_offset)) ==
                         read_integer(bytes, chunk_crc_offset, sizeof(std::uint32_t));
    if (!matches) checksum_budget_ -= size;
    return matches;
  }

  std::size_t checksum_budget_;
};

/// Damage at the start, or the zeros that the loss of a host can leave of a file.
bool is_damaged_log(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, first_chunk_reach);
  return start.find_first_not_of('\0') == std::string_view::npos || ChunkFinder{0}.find(start) < start.size();
}

/// A recorder begins each chunk at the time of its stream's last event, so a later time shows that chunks are missing.
bool skips_time(const Stream& stream, std::string_view payload) {
  std::uint64_t base_ns = 0;
  std::uint64_t last_ns = 0;
  for_each_event({stream.back()}, [&](const Event& event) { last_ns = static_cast<std::uint64_t>(event.time_ns); });
  return take_varint(payload, base_ns) && base_ns > last_ns;
}

bool take_text(std::string_view& in, std::string_view& text) {
  std::uint64_t length = 0;
  if (!take_varint(in, length) || length > in.size()) return false;
  text = in.substr(0, length);
  in.remove_prefix(length);
  return true;
}

void index_facts(std::string_view in, Contents& contents) {
  while (!in.empty()) {
    const FactKind kind{static_cast<std::uint8_t>(in.front())};
    in.remove_prefix(1);
    std::string_view key;
    std::string_view value;
    if (!take_text(in, key) || !take_text(in, value)) return;
    if (kind == FactKind::property) contents.properties[std::string{key}] = value;
    if (const auto id = parse_integer(key); id && kind == FactKind::name) {
      contents.names[static_cast<std::uint64_t>(*id)] = value;
    }
  }
}

/// `unbroken` has the streams that have had a chunk since the file began or was last damaged. Nothing if there
/// has been no such break.
void index_chunk(std::string_view chunk, Contents& contents, std::optional<std::set<std::uint64_t>>& unbroken) {
  const ChunkType type{static_cast<std::uint8_t>(chunk[chunk_type_offset])};
  std::string_view payload = chunk.substr(chunk_header_size);
  if (type == ChunkType::facts) index_facts(payload, contents);
  std::uint64_t id = 0;
  if (type != ChunkType::events || !take_varint(payload, id)) return;
  Stream& stream = contents.streams[id];
  // Without the gap, a phase whose end was lost would last for the rest of the run. Stream 0 has no spans.
  if (unbroken && unbroken->insert(id).second && id != 0 && !stream.empty() && skips_time(stream, payload)) {
    stream.push_back({gap_payload.data(), gap_payload.size()});
  }
  stream.push_back(payload);
}

}  // namespace

void index_file(std::string_view bytes, Contents& contents) {
  if (file_magic.starts_with(bytes.substr(0, file_magic.size()))) {
    check_version(bytes);
  } else if (is_damaged_log(bytes)) {
    contents.damaged_bytes += file_header_size;
  } else {
    throw Error("it is not a stepwatch log");
  }
  bytes.remove_prefix(std::min(bytes.size(), file_header_size));
  ChunkFinder finder{bytes.size()};
  std::optional<std::set<std::uint64_t>> unbroken;
  if (!contents.streams.empty()) unbroken.emplace();  // This is a tail, and its log may have been cut since.
  while (!bytes.empty()) {
    const std::size_t skipped = finder.find(bytes);
    if (skipped == bytes.size()) {
      (claimed_size(bytes) > bytes.size() ? contents.torn_bytes : contents.damaged_bytes) += skipped;
      return;
    }
    contents.damaged_bytes += skipped;
    if (skipped > 0) unbroken.emplace();
    const std::string_view chunk = bytes.substr(skipped, claimed_size(bytes.substr(skipped)));
    index_chunk(chunk, contents, unbroken);
    bytes.remove_prefix(skipped + chunk.size());
  }
}

}  // namespace stepwatch::log
