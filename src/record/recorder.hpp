// One recording: its rings, and the thread that drains them into the log.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "log/encoder.hpp"
#include "log/properties.hpp"
#include "record/clock.hpp"
#include "record/log_writer.hpp"
#include "record/observer.hpp"
#include "record/segment.hpp"

namespace stepwatch::record {

struct Settings {
  std::filesystem::path log_path;
  std::int64_t origin_ns = 0;    ///< The log's time zero, on the monotonic clock.
  std::uint64_t size_limit = 0;  ///< Bytes of log, past which user scopes are left out.
  log::Properties properties;
  bool prepare_ring = true;  ///< Make the first thread's ring now, so that its first event is as quick as any.
  std::shared_ptr<Observer> observer = nullptr;
};

/// Like `Recorder::read_shared`, for a ring that nobody else appends to meanwhile. Draining erases nothing, so a
/// ring has its last `capacity()` events. False if some had been overwritten.
bool read_ring(const Ring& ring, const Calibration& calibration, std::uint64_t& position,
               std::vector<log::Event>& events);

class Recorder {
 public:
  /// Creates the log and starts draining. Throws Error.
  static std::shared_ptr<Recorder> start(const Settings& settings);
  explicit Recorder(const Settings& settings);

  [[nodiscard]] TickSource tick_source() const { return tick_source_; }
  [[nodiscard]] Observer* observer() const { return observer_.get(); }
  [[nodiscard]] bool is_closed() const { return closed_.load(); }

  /// A ring for the calling thread alone, until it gives it back.
  Ring& acquire_ring();
  void release_ring(Ring& ring);

  /// For events of the whole process, so that a thread that has only those needs no ring.
  void append_shared(std::uint64_t word);
  void add_facts(std::string_view facts);

  /// Adds the shared ring's events from `position` on, as far as it still has them, and moves `position` past them.
  /// Returns the calibration that gave their times.
  Calibration read_shared(std::uint64_t& position, std::vector<log::Event>& events);

  /// Scopes and explicit steps can come in bursts, so the rings need watching more closely than for hooks alone.
  void expect_bursts();

  /// Makes each thread's next event take the slow path.
  void leave_hot_path();

  // These wait for the drain thread, but only briefly: if the disk has stalled, the rest is left for salvage.
  void flush();
  void close(log::Properties ending);

  void abandon_in_child() { segment_.close_descriptor(); }

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  Ring& add_ring(std::uint64_t record_count);
  void add_facts(std::string_view facts, const Lock& held);
  void flush(Lock& lock);

  void drain_until_closed();
  [[nodiscard]] Clock::time_point next_poll() const;
  bool write_rings(std::span<Ring* const> rings, bool all);
  bool write_facts(bool closing);
  bool write_events(Ring& ring);

  const TickSource tick_source_ = choose_tick_source();
  const std::int64_t origin_ns_;
  const std::uint64_t size_limit_;
  const std::shared_ptr<Observer> observer_;
  std::atomic<bool> closed_{false};

  std::mutex mutex_;  // Guards this group. Never held while writing.
  std::condition_variable wake_drain_;
  std::condition_variable drained_;
  Segment segment_;
  std::vector<Ring*> rings_;
  std::vector<Ring*> free_rings_;
  std::string facts_;
  Calibration calibration_;  ///< The segment's changes without the lock.
  bool bursty_ = false;
  std::uint64_t flushes_wanted_ = 0;
  std::uint64_t flushes_done_ = 0;

  // The drain thread's own.
  Calibrator calibrator_;
  std::unique_ptr<LogWriter> writer_;
  log::EventEncoder encoder_;
  bool keep_scopes_ = true;
  Clock::time_point next_write_;
  Clock::time_point busy_until_;
};

}  // namespace stepwatch::record
