// An input is the logs of a run, one after another.
#include <algorithm>
#include <cstring>
#include <span>

#include "../cpp/nonsense.hpp"
#include "log/crc32c.hpp"
#include "reading.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::test {
namespace {

constexpr std::size_t max_logs = 4;

std::vector<std::string> split_into_logs(std::string_view bytes) {
  std::vector<std::string> logs;
  do {
    const std::size_t size = logs.size() + 1 < max_logs ? bytes.find(log::file_magic, 1) : std::string_view::npos;
    bytes.remove_prefix(logs.emplace_back(bytes.substr(0, size)).size());
  } while (!bytes.empty());
  return logs;
}

/// Makes each chunk reach to the next marker or log, with the right checksum. Else a mutation would only ever be
/// damage.
void mend_chunks(std::span<char> bytes) {
  const std::string_view text{bytes.data(), bytes.size()};
  for (std::size_t at = text.find(log::chunk_marker); at < text.size() && at + log::chunk_header_size <= text.size();) {
    const std::size_t payload = at + log::chunk_header_size;
    const std::size_t next = text.find(log::chunk_marker, payload);
    const std::size_t end = std::min({next, text.find(log::file_magic, payload), text.size()});
    const std::size_t length = end - payload;
    std::memcpy(&bytes[at + log::chunk_length_offset], &length, log::chunk_length_size);
    const std::uint32_t crc = log::crc32c(text.substr(0, end).substr(at + log::chunk_type_offset));
    std::memcpy(&bytes[at + log::chunk_crc_offset], &crc, sizeof crc);
    at = next;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
  Nonsense nonsense{seed};
  if (nonsense.below(50) == 0) {
    const std::size_t kept = nonsense.below(2) == 0 ? 0 : size;
    return kept + nonsense.log().copy(reinterpret_cast<char*>(data) + kept, capacity - kept);
  }
  size = LLVMFuzzerMutate(data, size, capacity);
  if (nonsense.below(10) > 0) mend_chunks({reinterpret_cast<char*>(data), size});
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  read_as_run(split_into_logs(as_text(data, size)));
  return 0;
} catch (const Error&) {
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stepwatch::test
