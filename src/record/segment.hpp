// The memory that outlives a killed process: one file in shared memory for each recording.
//
//   | SegmentHeader | Ring, its records | Ring, its records | ...      each starts on a multiple of 64 KiB
//
// The recording process holds a lock on the file. Whoever finds it unlocked knows that the process is dead,
// moves what is left into the run (salvage.hpp) and removes it.
//
// Why not map the log itself? Write-back would then stall the job's stores for microseconds at a time.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "record/clock.hpp"
#include "record/ring.hpp"

namespace stepwatch::record {

/// A multiple of every page size that Linux uses on our architectures.
inline constexpr std::size_t region_alignment = std::size_t{64} << 10U;

/// Where a segment's log is, so that a segment can be told from one whose log is gone (orphans.hpp).
struct LogAddress {
  std::uint64_t device = 0;
  std::uint64_t mount_namespace = 0;  ///< Containers may share their memory and not their paths.
  std::array<char, 4096> path{};
};

struct SegmentHeader {
  /// Change it whenever this struct or Ring changes.
  static constexpr std::uint64_t current_layout = 0x02'474e4952'5753;

  void publish(const Calibration& calibration);
  [[nodiscard]] const Calibration& calibration() const { return calibrations[current_calibration.load() % 2]; }

  std::uint64_t layout = current_layout;
  std::atomic<std::uint64_t> ring_count{0};
  std::array<Calibration, 2> calibrations{};  ///< Two, so that one is whole whenever the process dies.
  std::atomic<std::uint64_t> current_calibration{0};
  std::atomic<std::uint64_t> facts_size{0};
  std::array<char, 61'000> facts{};  ///< A copy of the facts that are not in the log yet.
  LogAddress log;
  std::atomic<bool> has_log_address{false};
};
static_assert(sizeof(SegmentHeader) <= region_alignment);

constexpr std::size_t ring_region_size(std::uint64_t record_count) {
  return region_alignment + (record_count * sizeof(detail::Record));
}

/// The recording process's side of a segment. Where shared memory can't be had, private memory stands in.
class Segment {
 public:
  explicit Segment(const std::filesystem::path& log);

  [[nodiscard]] SegmentHeader& header() const { return *header_; }
  /// Empty if there is no file.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Why some of the memory is private, and so is lost in a kill. Empty if none is.
  [[nodiscard]] const std::string& unprotected_reason() const { return unprotected_reason_; }

  /// `record_count` is a power of two, and at least 4096.
  Ring& add_ring(std::uint64_t index, std::uint64_t record_count);

  /// Call once the log has everything. The memory stays usable.
  void remove_file() const;
  /// Call instead if the log lacks something, so that readers salvage it while this process goes on.
  void unlock() const;
  /// Call in a forked child, whose copy of the descriptor would keep the parent's lock alive.
  void close_descriptor() { file_ = {}; }

 private:
  char* add_region(std::size_t size);
  Mapping map_shared(std::size_t size);

  std::filesystem::path path_;
  File file_;
  std::uint64_t file_size_ = 0;
  std::string unprotected_reason_;
  std::vector<Mapping> regions_;
  SegmentHeader* header_;
};

std::filesystem::path segment_folder();

/// Whether `path` is named as a segment is. Logs say where theirs is, and a log can come from anywhere.
bool is_segment_path(const std::filesystem::path& path);

}  // namespace stepwatch::record
