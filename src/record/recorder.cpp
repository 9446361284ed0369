#include "record/recorder.hpp"

#include <limits>
#include <utility>

#include "record/background.hpp"
#include "record/orphans.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::record {
namespace {

using namespace std::chrono_literals;

// With the time that a sync takes, this bounds what the loss of the host can cost.
constexpr auto write_interval = 500ms;
// How often the drain thread looks at the rings. Nothing wakes it, because that would take a system call.
constexpr auto quiet_poll = 100ms;
constexpr auto bursty_poll = 4ms;
constexpr auto busy_poll = 250us;
constexpr auto stay_busy_for = 20ms;
// A ring this full is written at once.
constexpr std::uint64_t busy_divisor = 32;
// How long the job waits for a stalled disk.
constexpr auto flush_patience = 2s;

constexpr std::uint64_t shared_ring_records = 32'768;

/// The first thread is nearly always the one that steps. Its ring (4 MiB) holds a poll's worth of scopes from
/// a tight Python loop. Later ones shrink, so that hundreds of threads stay affordable.
constexpr std::uint64_t thread_ring_records(std::size_t earlier_threads) {
  if (earlier_threads == 0) return 262'144;
  return earlier_threads < 16 ? 65'536 : 8192;
}

}  // namespace

bool read_ring(const Ring& ring, const Calibration& calibration, std::uint64_t& position,
               std::vector<log::Event>& events) {
  const std::uint64_t head = ring.cursor.head.load(std::memory_order_relaxed);
  const bool is_whole = head - position <= ring.capacity();
  if (!is_whole) position = head - ring.capacity();
  events.reserve(events.size() + (head - position));
  for (; position < head; ++position) {
    const auto [ticks, word] = ring.cursor.records[position & ring.cursor.mask];
    events.push_back({.time_ns = calibration.to_ns(ticks), .kind = kind_of(word), .value = value_of(word)});
  }
  return is_whole;
}

Recorder::Recorder(const Settings& settings)
    : origin_ns_(settings.origin_ns),
      size_limit_(settings.size_limit),
      observer_(settings.observer),
      segment_(settings.log_path),
      calibrator_(read_clocks(tick_source_, origin_ns_)) {
  try {
    add_ring(shared_ring_records);
    if (settings.prepare_ring) free_rings_.push_back(&add_ring(thread_ring_records(0)));
    calibration_ = calibrator_.update(read_clocks(tick_source_, origin_ns_));
    segment_.header().publish(calibration_);
    writer_ = std::make_unique<LogWriter>(
        settings.log_path,
        log::property_facts(settings.properties) + log::property_fact(log::key::ring, segment_.path().native()));
  } catch (...) {
    segment_.remove_file();
    throw;
  }
}

std::shared_ptr<Recorder> Recorder::start(const Settings& settings) {
  auto recorder = std::make_shared<Recorder>(settings);
  run_in_background("stepwatch-drain", [recorder] { recorder->drain_until_closed(); });
  clear_orphans_in_background();
  return recorder;
}

Ring& Recorder::add_ring(std::uint64_t record_count) {
  Ring& ring = segment_.add_ring(rings_.size(), record_count);
  rings_.push_back(&ring);
  free_rings_.reserve(rings_.size());  // So that a thread's exit can't fail.
  if (const std::string& reason = segment_.unprotected_reason(); !reason.empty()) {
    facts_ += log::property_fact(log::key::unprotected, reason);
    warn_once("no usable shared memory (" + reason + "), so a kill would lose the last half second of the run");
  }
  return ring;
}

Ring& Recorder::acquire_ring() {
  const Lock lock{mutex_};
  if (free_rings_.empty()) return add_ring(thread_ring_records(rings_.size() - 1));
  const auto oldest = std::ranges::min_element(free_rings_, {}, &Ring::index);  // and so the largest
  Ring& ring = **oldest;
  free_rings_.erase(oldest);
  return ring;
}

void Recorder::release_ring(Ring& ring) {
  const Lock lock{mutex_};
  free_rings_.push_back(&ring);
}

void Recorder::append_shared(std::uint64_t word) {
  const Lock lock{mutex_};
  rings_.front()->append(read_ticks(tick_source_), {&word, 1});
}

Calibration Recorder::read_shared(std::uint64_t& position, std::vector<log::Event>& events) {
  const Lock lock{mutex_};
  read_ring(*rings_.front(), calibration_, position, events);
  return calibration_;
}

void Recorder::add_facts(std::string_view facts) { add_facts(facts, Lock{mutex_}); }

void Recorder::add_facts(std::string_view facts, const Lock& /*held*/) {
  if (facts_.size() + facts.size() > log::max_chunk_payload) return;
  facts_ += facts;
  SegmentHeader& header = segment_.header();
  const std::uint64_t size = header.facts_size.load();
  if (size + facts.size() > header.facts.size()) return;
  facts.copy(header.facts.data() + size, facts.size());
  header.facts_size.store(size + facts.size());
}

void Recorder::expect_bursts() {
  const Lock lock{mutex_};
  if (!std::exchange(bursty_, true)) wake_drain_.notify_one();
}

void Recorder::leave_hot_path() {
  const Lock lock{mutex_};
  for (Ring* ring : rings_) ring->cursor.limit.store(0);
}

void Recorder::flush() {
  Lock lock{mutex_};
  flush(lock);
}

void Recorder::flush(Lock& lock) {
  const std::uint64_t ticket = ++flushes_wanted_;
  wake_drain_.notify_one();
  drained_.wait_for(lock, flush_patience, [&] { return flushes_done_ >= ticket; });
}

void Recorder::close(log::Properties ending) {
  ending[log::key::end_ns] = std::to_string(monotonic_ns() - origin_ns_);
  Lock lock{mutex_};
  closed_.store(true);
  for (Ring* ring : rings_) ring->cursor.limit.store(0);
  add_facts(log::property_facts(ending), lock);
  flush(lock);
}

void Recorder::drain_until_closed() {
  std::vector<Ring*> rings;
  Lock lock{mutex_};
  for (bool closing = false; !closing;) {
    if (flushes_done_ == flushes_wanted_) wake_drain_.wait_until(lock, next_poll());
    closing = closed_.load();
    const std::uint64_t ticket = flushes_wanted_;
    const bool is_flush = ticket != flushes_done_;
    rings = rings_;
    lock.unlock();

    const bool is_due = Clock::now() >= next_write_;
    // Facts go after the events, and only if those all went: a log that says how it ended is whole.
    const bool written = write_rings(rings, is_due || is_flush) && write_facts(closing);
    if (closing) written ? segment_.remove_file() : segment_.unlock();
    if (is_due || closing) {
      writer_->sync();
      next_write_ = Clock::now() + write_interval;
    }

    lock.lock();
    calibration_ = segment_.header().calibration();
    flushes_done_ = ticket;
    drained_.notify_all();
  }
  // Threads may keep this recorder alive for long after; its files should not wait for them.
  segment_.close_descriptor();
  writer_.reset();
}

Recorder::Clock::time_point Recorder::next_poll() const {
  const Clock::time_point now = Clock::now();
  if (now < busy_until_) return now + busy_poll;
  return std::min(next_write_, now + (bursty_ ? bursty_poll : quiet_poll));
}

bool Recorder::write_rings(std::span<Ring* const> rings, bool all) {
  const Calibration calibration = calibrator_.update(read_clocks(tick_source_, origin_ns_));
  segment_.header().publish(calibration);
  if (tick_source_ == TickSource::counter) ns_per_count.store(calibration.ns_per_tick, std::memory_order_relaxed);
  return std::ranges::all_of(rings, [&](Ring* ring) {
    const bool is_busy = ring->backlog() >= ring->capacity() / busy_divisor;
    if ((all || is_busy) && !write_events(*ring)) return false;
    if (is_busy) busy_until_ = Clock::now() + stay_busy_for;
    return true;
  });
}

bool Recorder::write_facts(bool closing) {
  Lock lock{mutex_};
  // If close() came during this pass, its facts wait for the next, which has the last events.
  if (facts_.empty() || closed_.load() != closing) return true;
  const std::string facts = facts_;
  lock.unlock();
  if (!writer_->append(log::facts_chunk(facts))) return false;
  lock.lock();
  facts_.erase(0, facts.size());
  if (facts_.empty()) segment_.header().facts_size.store(0);
  return true;
}

bool Recorder::write_events(Ring& ring) {
  const std::uint64_t head = ring.cursor.head.load(std::memory_order_acquire);
  do {
    if (keep_scopes_ && writer_->size() >= size_limit_) {
      keep_scopes_ = false;
      add_facts(log::property_fact(log::key::size_limit_reached, std::to_string(size_limit_)));
    }
    const auto [bytes, progress] =
        encode_chunk(ring, ring.written, head, segment_.header().calibration(), keep_scopes_, encoder_);
    if (bytes.empty()) break;
    ring.in_flight_log_size.store(std::numeric_limits<std::uint64_t>::max());
    ring.in_flight = progress;
    ring.in_flight_log_size.store(writer_->size() + bytes.size());
    if (!writer_->append(bytes)) {
      ring.in_flight_log_size.store(std::numeric_limits<std::uint64_t>::max());
      return false;
    }
    ring.written = progress;
    ring.tail.store(progress.position, std::memory_order_release);
  } while (ring.written.position < head);
  return true;
}

}  // namespace stepwatch::record
