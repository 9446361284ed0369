#include "record/record.hpp"

#include <pthread.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <utility>

#include "base/system_calls.hpp"
#include "record/failure.hpp"
#include "record/onlooker.hpp"
#include "record/ring_loan.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch {
namespace {

using record::Recorder;
using record::recording;

constinit detail::Cursor no_room;

/// A thread's hold on its ring. It keeps the memory mapped until the thread notices that recording has ended.
struct Attachment {
  std::shared_ptr<Recorder> recorder;
  record::Ring* ring;
  std::uint64_t serial;          ///< From 1, and never used again.
  std::uint64_t first_position;  ///< Earlier events in the ring are of threads that have ended.
  bool is_borrowed = false;
  pid_t id = 0;
  pthread_t thread{};
  std::shared_ptr<Recorder> second = nullptr;
  record::Ring* second_ring = nullptr;
};
STEPWATCH_DETAIL_FAST_TLS constinit thread_local Attachment* attachment = nullptr;

constinit std::atomic<bool> has_second{false};
constinit std::atomic<bool> bursts_expected{false};
constinit std::atomic<std::uint64_t> attachments{0};

struct Process {
  std::mutex mutex;
  std::shared_ptr<Recorder> recorder;
  std::shared_ptr<Recorder> second;
  log::Properties properties;  ///< Those set since `recorder` was opened, for a second one.
  std::map<std::string, std::uint64_t, std::less<>> names;
  std::vector<std::string_view> names_by_id;
  std::vector<const Attachment*> threads;  ///< In the order in which they came.
  pthread_key_t thread_exit{};
};

Process& process();

void detach() {
  const std::unique_ptr<Attachment> old{std::exchange(attachment, nullptr)};
  detail::thread_cursor = &no_room;
  if (!old) return;
  old->recorder->release_ring(*old->ring);
  if (old->second) old->second->release_ring(*old->second_ring);
  const std::scoped_lock lock{process().mutex};
  std::erase(process().threads, old.get());
}

/// The child has neither the rings nor the threads, and may see locks held, so it forgets without destroying.
void forget_in_child() {
  Process& self = process();
  for (std::shared_ptr<Recorder>* recorder : {&self.recorder, &self.second}) {
    if (*recorder) (*recorder)->abandon_in_child();
    std::construct_at(recorder);
  }
  self.threads.clear();
  recording.store(false);
  has_second.store(false);
  attachment = nullptr;
  detail::thread_cursor = &no_room;
  self.mutex.unlock();
}

/// Never destroyed: threads may record while the process exits.
Process& process() {
  static Process* const self = [] {
    auto* created = new Process;
    ::pthread_key_create(&created->thread_exit, [](void*) { detach(); });
    ::pthread_atfork([] { process().mutex.lock(); }, [] { process().mutex.unlock(); }, forget_in_child);
    return created;
  }();
  return *self;
}

/// The first and the second, each of which may be null.
std::array<std::shared_ptr<Recorder>, 2> current_recorders() {
  const std::scoped_lock lock{process().mutex};
  return {process().recorder, process().second};
}

template <typename Action>
void for_each_recorder(const Action& action) {
  for (const std::shared_ptr<Recorder>& recorder : current_recorders()) {
    if (recorder) action(*recorder);
  }
}

void start_stream(const Recorder& recorder, record::Ring& ring) {
  const std::uint64_t start = record::word(log::Kind::thread_start, static_cast<std::uint64_t>(thread_id()));
  ring.append(read_ticks(recorder.tick_source()), {&start, 1});
}

void attach() {
  std::shared_ptr<Recorder> recorder = current_recorders().front();
  if (!recorder) return;
  record::Ring& ring = recorder->acquire_ring();
  const std::uint64_t position = ring.cursor.head.load();
  start_stream(*recorder, ring);
  attachment = new Attachment{.recorder = std::move(recorder),
                              .ring = &ring,
                              .serial = ++attachments,
                              .first_position = position,
                              .id = thread_id(),
                              .thread = ::pthread_self()};
  ::pthread_setspecific(process().thread_exit, attachment);
  const std::scoped_lock lock{process().mutex};
  process().threads.push_back(attachment);
}

/// Null if nothing is being recorded.
Attachment* attached() noexcept {
  if (attachment != nullptr && attachment->is_borrowed) return attachment->recorder->is_closed() ? nullptr : attachment;
  if (attachment != nullptr && attachment->recorder->is_closed()) detach();
  if (attachment == nullptr && recording.load(std::memory_order_acquire)) record::contain(attach);
  return attachment;
}

void attach_second() {
  std::shared_ptr<Recorder> second = current_recorders().back();
  if (!second) return;
  attachment->second_ring = &second->acquire_ring();
  start_stream(*second, *attachment->second_ring);
  attachment->second = std::move(second);
}

/// Returns whether there is one.
bool append_to_second(Attachment& self, std::span<const std::uint64_t> words) noexcept {
  if (self.second && self.second->is_closed()) self.second.reset();
  if (!self.second && !self.is_borrowed && has_second.load()) record::contain(attach_second);
  if (self.second) self.second_ring->append(read_ticks(self.second->tick_source()), words);
  return self.second != nullptr;
}

void append(std::span<const std::uint64_t> words) noexcept {
  Attachment* const self = attached();
  if (self == nullptr) return;
  const record::TickSource source = self->recorder->tick_source();
  const std::uint64_t limit = self->ring->append(read_ticks(source), words);
  const bool went_to_second = append_to_second(*self, words);
  record::Observer* const observer = self->recorder->observer();
  if (observer != nullptr) observer->see(words);
  if (observer != nullptr || went_to_second) return;  // The hot path would pass them by.
  detail::Cursor& cursor = self->ring->cursor;
  if (source != record::TickSource::counter) return;  // The hot path can only read the counter.
  detail::thread_cursor = &cursor;
  if (limit == cursor.limit.load(std::memory_order_relaxed)) return;
  cursor.limit.store(limit);
  // Or we would undo the store of close() or open_second().
  if (self->recorder->is_closed() || has_second.load()) cursor.limit.store(0);
}

/// Cut between characters of UTF-8.
std::string_view shortened(std::string_view name) {
  if (name.size() <= record::max_name_bytes) return name;
  std::size_t size = record::max_name_bytes;
  while (size > 0 && (static_cast<unsigned char>(name[size]) & 0xC0U) == 0x80) --size;
  return name.substr(0, size);
}

std::uint64_t name_id(std::string_view name) {
  Process& self = process();
  const std::scoped_lock lock{self.mutex};
  if (self.names.size() >= record::max_names && !self.names.contains(name)) name = "(too many names)";
  if (const auto known = self.names.find(name); known != self.names.end()) return known->second;
  const std::uint64_t id = self.names.size();
  self.names_by_id.push_back(self.names.emplace(name, id).first->first);
  for (Recorder* recorder : {self.recorder.get(), self.second.get()}) {
    if (recorder != nullptr) recorder->add_facts(log::name_fact(id, name));
  }
  return id;
}

/// The process's lock is held.
std::shared_ptr<Recorder> start_recorder(const record::Settings& settings) {
  std::shared_ptr<Recorder> recorder = Recorder::start(settings);
  for (const auto& [name, id] : process().names) recorder->add_facts(log::name_fact(id, name));
  if (bursts_expected.load()) recorder->expect_bursts();
  return recorder;
}

log::Properties ending_properties(log::Status status, std::string_view detail) {
  return {{log::key::ending, name_of(status)}, {log::key::ending_detail, std::string{detail}}};
}

}  // namespace

STEPWATCH_DETAIL_FAST_TLS constinit thread_local detail::Cursor* detail::thread_cursor = &no_room;

void detail::emit_slowly(std::uint64_t word) noexcept {
  if (attachment != nullptr || recording.load(std::memory_order_relaxed)) append({&word, 1});
}

namespace record {

void open(const Settings& settings) {
  Process& self = process();
  const std::scoped_lock lock{self.mutex};
  if (self.recorder) throw Error("this process is being recorded already; stop that recording first");
  self.recorder = start_recorder(settings);
  self.properties.clear();
  recording.store(true);
}

void open_second(const Settings& settings) {
  Process& self = process();
  const std::scoped_lock lock{self.mutex};
  if (!self.recorder || self.second) throw Error("this process is being recorded already; stop that recording first");
  self.second = start_recorder(settings);
  for (const auto& [key, value] : self.properties) self.second->add_facts(log::property_fact(key, value));
  has_second.store(true);
  self.recorder->leave_hot_path();
}

void close_second(log::Status status, std::string_view detail) {
  std::unique_lock lock{process().mutex};
  const std::shared_ptr<Recorder> second = std::exchange(process().second, nullptr);
  has_second.store(false);
  lock.unlock();
  if (second) second->close(ending_properties(status, detail));
}

void flush() {
  for_each_recorder([](Recorder& recorder) { recorder.flush(); });
}

void close(log::Status status, std::string_view detail) {
  close_second(status, detail);
  std::unique_lock lock{process().mutex};
  const std::shared_ptr<Recorder> recorder = std::exchange(process().recorder, nullptr);
  recording.store(false);
  lock.unlock();
  if (!recorder) return;
  if (Observer* observer = recorder->observer()) observer->finish();
  recorder->close(ending_properties(status, detail));
  detach();
}

void set_property(std::string_view key, std::string_view value) {
  if (const std::scoped_lock lock{process().mutex}; process().recorder) {
    const auto [entry, is_new] = process().properties.try_emplace(std::string{key}, value);
    if (!is_new && std::exchange(entry->second, value) == value) return;
  }
  for_each_recorder([&](Recorder& recorder) { recorder.add_facts(log::property_fact(key, value)); });
}

std::uint64_t begin_word(std::string_view name) {
  expect_bursts();
  if (const auto phase = log::phase_named(name)) return word(log::Kind::phase_begin, log::index_of(*phase));
  return word(log::Kind::scope_begin, name_id(shortened(name)));
}

std::string name_begun_by(std::uint64_t word) {
  const std::uint64_t value = value_of(word);
  if (kind_of(word) == log::Kind::phase_begin) return std::string{name_of(static_cast<log::Phase>(value))};
  const std::scoped_lock lock{process().mutex};
  return std::string{process().names_by_id.at(value)};
}

void expect_bursts() noexcept {
  if (bursts_expected.load(std::memory_order_relaxed)) return;
  bursts_expected.store(true);
  for_each_recorder([](Recorder& recorder) { recorder.expect_bursts(); });
}

[[gnu::hot]] void Group::emit() const noexcept {
  detail::Cursor& cursor = *detail::thread_cursor;
  const std::uint64_t head = cursor.head.load(std::memory_order_relaxed);
  if (head + size_ > cursor.limit.load(std::memory_order_relaxed)) [[unlikely]] {
    append({words_.data(), size_});
    return;
  }
  const std::uint64_t ticks = detail::read_counter();
  for (std::size_t i = 0; i < size_; ++i)
    cursor.records[(head + i) & cursor.mask] = {.ticks = ticks, .word = words_[i]};
  cursor.head.store(head + size_, std::memory_order_release);
}

RingLoan RingLoan::of_this_thread() noexcept {
  RingLoan loan;
  if (attachment == nullptr) return loan;
  loan.recorder_ = attachment->recorder;
  loan.ring_ = attachment->ring;
  loan.second_ = attachment->second;
  loan.second_ring_ = attachment->second_ring;
  return loan;
}

void RingLoan::record(const std::function<void()>& work) const noexcept {
  Attachment borrowed{.recorder = recorder_,
                      .ring = ring_,
                      .serial = 0,
                      .first_position = 0,
                      .is_borrowed = true,
                      .second = second_,
                      .second_ring = second_ring_};
  Attachment* const own = std::exchange(attachment, &borrowed);
  detail::Cursor* const own_cursor = std::exchange(detail::thread_cursor, &no_room);
  work();
  attachment = own;
  detail::thread_cursor = own_cursor;
}

void emit_shared(log::Kind kind, std::uint64_t value) {
  for_each_recorder([&](Recorder& recorder) { recorder.append_shared(word(kind, value)); });
}

std::optional<RecordingThread> recording_thread(pid_t id) {
  const std::scoped_lock lock{process().mutex};
  for (const Attachment* other : process().threads) {
    if (other->recorder != process().recorder || (id != 0 && other->id != id)) continue;
    return RecordingThread{
        .thread = other->thread, .ring = {other->recorder, other->ring}, .first_position = other->first_position};
  }
  return std::nullopt;
}

Excerpt read_since(Bookmark& bookmark) {
  Excerpt excerpt;
  if (attachment == nullptr || attachment->recorder->is_closed()) return excerpt;
  excerpt.is_new_stream = bookmark.attachment != attachment->serial;
  if (excerpt.is_new_stream) bookmark = {.attachment = attachment->serial, .position = attachment->first_position};
  const Calibration calibration = attachment->recorder->read_shared(bookmark.shared_position, excerpt.shared_events);
  excerpt.is_whole = read_ring(*attachment->ring, calibration, bookmark.position, excerpt.events);
  return excerpt;
}

}  // namespace record
}  // namespace stepwatch
