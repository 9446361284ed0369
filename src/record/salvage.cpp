#include "record/salvage.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <bit>
#include <utility>

#include "log/directory.hpp"
#include "log/encoder.hpp"
#include "record/segment.hpp"

namespace stepwatch::record {
namespace {

/// Null unless a whole ring starts at `offset`.
const Ring* ring_at(std::string_view segment, std::size_t offset) {
  if (offset + sizeof(Ring) > segment.size()) return nullptr;
  const auto* ring = reinterpret_cast<const Ring*>(&segment[offset]);
  const bool is_whole = std::has_single_bit(ring->capacity()) && ring->capacity() < segment.size() &&
                        ring->capacity() * sizeof(detail::Record) % region_alignment == 0 &&
                        offset + ring_region_size(ring->capacity()) <= segment.size();
  return is_whole ? ring : nullptr;
}

/// Appends the ring's unwritten events, and returns the time of its last one.
std::int64_t drain(const Ring& ring, const Calibration& calibration, std::uint64_t log_size, std::string& tail) {
  DrainProgress progress = log_size >= ring.in_flight_log_size.load() ? ring.in_flight : ring.written;
  const std::uint64_t head = ring.cursor.head.load();
  if (head - progress.position > ring.capacity()) return 0;
  log::EventEncoder encoder;
  do {
    const EncodedChunk chunk = encode_chunk(ring, progress, head, calibration, /*keep_scopes=*/true, encoder);
    tail += chunk.bytes;
    progress = chunk.progress;
  } while (progress.position < head);
  return progress.time_ns;
}

std::string tail_of(std::string_view segment, std::uint64_t log_size) {
  const auto& header = *reinterpret_cast<const SegmentHeader*>(segment.data());
  std::string tail = log::file_header();
  std::int64_t end_ns = header.calibration().anchor.ns;
  std::size_t offset = region_alignment;
  for (std::uint64_t i = 0; i < header.ring_count.load(); ++i) {
    const Ring* ring = ring_at(segment, offset);
    if (ring == nullptr) break;
    end_ns = std::max(end_ns, drain(*ring, header.calibration(), log_size, tail));
    offset += ring_region_size(ring->capacity());
  }
  // The process's own facts come last: if it was closing when it died, they say how it really ended.
  std::string facts = log::property_facts(
      {{log::key::ending, name_of(log::Status::killed)}, {log::key::end_ns, std::to_string(end_ns)}});
  facts.append(header.facts.data(), std::min(header.facts_size.load(), header.facts.size()));
  return tail + log::facts_chunk(facts);
}

/// The original log still needs its segment.
bool is_copy(const std::filesystem::path& log, const SegmentHeader& header) {
  if (!header.has_log_address.load()) return false;
  const std::filesystem::path original{header.log.path.begin(), std::ranges::find(header.log.path, '\0')};
  std::error_code error;
  return std::filesystem::exists(original, error) && !std::filesystem::equivalent(original, log, error) && !error;
}

}  // namespace

Salvage salvage(const std::filesystem::path& segment, const std::filesystem::path& log) {
  if (!is_segment_path(segment)) return {};
  const File file = File::open(segment, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!file) return {};
  if (::flock(file.descriptor(), LOCK_SH | LOCK_NB) != 0) return {.owner = Salvage::Owner::alive, .tail = {}};

  const Mapping mapping = Mapping::of(file);
  std::error_code error;
  const std::uint64_t log_size = std::filesystem::file_size(log, error);
  if (error || mapping.view().size() < region_alignment ||
      reinterpret_cast<const SegmentHeader*>(mapping.data())->layout != SegmentHeader::current_layout) {
    return {};
  }
  std::string tail = tail_of(mapping.view(), log_size);
  const bool is_saved = !write_atomically(log::tail_path(log), tail);
  if (is_saved && !is_copy(log, *reinterpret_cast<const SegmentHeader*>(mapping.data()))) ::unlink(segment.c_str());
  return {.owner = Salvage::Owner::dead, .tail = std::move(tail)};
}

}  // namespace stepwatch::record
