#include "log/encoder.hpp"

#include <cstring>

#include "log/crc32c.hpp"

namespace stepwatch::log {
namespace {

/// Fills in the header of a chunk whose payload is already in place.
void frame(ChunkType type, std::span<char> chunk) {
  const std::size_t length = chunk.size() - chunk_header_size;
  chunk_marker.copy(chunk.data(), chunk_marker.size());
  chunk[chunk_type_offset] = static_cast<char>(type);
  std::memcpy(&chunk[chunk_length_offset], &length, chunk_length_size);
  const std::uint32_t crc = crc32c({&chunk[chunk_type_offset], chunk.size() - chunk_type_offset});
  std::memcpy(&chunk[chunk_crc_offset], &crc, sizeof crc);
}

void append_text(std::string& out, std::string_view text) {
  std::array<char, max_varint_size> length{};
  out.append(length.data(), put_varint(length.data(), text.size())).append(text);
}

std::string fact(FactKind kind, std::string_view key, std::string_view value) {
  std::string out(1, static_cast<char>(kind));
  append_text(out, key);
  append_text(out, value);
  return out;
}

}  // namespace

std::string file_header() {
  std::string header{file_magic};
  header.resize(file_header_size);
  std::memcpy(&header[file_magic.size()], &format_version, sizeof format_version);
  return header;
}

std::string property_fact(std::string_view key, std::string_view value) { return fact(FactKind::property, key, value); }

std::string property_facts(const Properties& properties) {
  std::string facts;
  for (const auto& [key, value] : properties) facts += property_fact(key, value);
  return facts;
}

std::string name_fact(std::uint64_t id, std::string_view text) {
  return fact(FactKind::name, std::to_string(id), text);
}

std::string facts_chunk(std::string_view facts) {
  std::string chunk(chunk_header_size, '\0');
  chunk += facts;
  frame(ChunkType::facts, chunk);
  return chunk;
}

void EventEncoder::begin(std::uint64_t stream, std::int64_t base_ns) {
  time_ns_ = base_ns;
  last_values_.fill(0);
  end_ = put_varint(buffer_->data() + chunk_header_size, stream);
  end_ = put_varint(end_, static_cast<std::uint64_t>(base_ns));
  first_event_ = end_;
}

std::string_view EventEncoder::finish() {
  if (end_ == first_event_) return {};
  frame(ChunkType::events, {buffer_->data(), end_});
  return {buffer_->data(), end_};
}

}  // namespace stepwatch::log
