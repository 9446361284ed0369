// The recorder: its rings and clock, and what it keeps when threads, forks and kills come its way.
#include "record/record.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <latch>
#include <thread>

#include "recording_fixture.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {
namespace {

namespace fs = std::filesystem;
using log::Kind;
using log::Status;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

std::ptrdiff_t count_kind(const std::vector<log::Event>& events, Kind kind) {
  return std::ranges::count(events, kind, &log::Event::kind);
}

/// A ring of 64 records, the last 8 of them the reserve, that is drained only on demand.
class SmallRing {
 public:
  void append(Kind kind, int times = 1) {
    const std::uint64_t word = record::word(kind);
    for (int i = 0; i < times; ++i) ring_.append(++ticks_, {&word, 1});
  }
  void append_together(std::span<const std::uint64_t> words) { ring_.append(++ticks_, words); }

  std::vector<log::Event> drain() {
    log::EventEncoder encoder;
    const auto chunk = record::encode_chunk(ring_, ring_.written, ring_.cursor.head, {}, true, encoder);
    ring_.written = chunk.progress;
    ring_.tail = chunk.progress.position;
    return events_in(log::file_header().append(chunk.bytes));
  }
  [[nodiscard]] std::uint64_t dropped() const { return ring_.dropped; }

 private:
  record::Ring ring_{1, 64};
  [[maybe_unused]] std::array<detail::Record, 64> records_{};  // The ring finds them right behind itself.
  std::uint64_t ticks_ = 0;
};

TEST(Ring, KeepsEventsInOrderAsItWrapsAround) {
  SmallRing ring;
  std::int64_t time_ns = 0;
  for (int round = 0; round < 5; ++round) {
    ring.append(Kind::step, 50);
    for (const log::Event& event : ring.drain()) ASSERT_EQ(event.time_ns, ++time_ns);
  }
  EXPECT_EQ(time_ns, 250);
}

TEST(Ring, WhenFullDropsAndTellsTheLogHowMany) {
  SmallRing ring;
  ring.append(Kind::step, 100);
  const auto events = ring.drain();
  EXPECT_EQ(count_kind(events, Kind::step), 63);
  EXPECT_EQ(events.back(), (log::Event{.time_ns = 63, .kind = Kind::dropped, .value = 37}));
  EXPECT_THAT(ring.drain(), IsEmpty());
}

TEST(Ring, DropsScopesBeforeSteps) {
  SmallRing ring;
  for (int i = 0; i < 100; ++i) {
    ring.append(Kind::scope_begin);
    ring.append(Kind::scope_end);
  }
  ring.append(Kind::step, 7);
  const auto events = ring.drain();
  EXPECT_EQ(count_kind(events, Kind::step), 7);
  EXPECT_EQ(count_kind(events, Kind::scope_begin), 28);
  EXPECT_EQ(count_kind(events, Kind::scope_end), 28);
  EXPECT_EQ(ring.dropped(), 144U);

  ring.append(Kind::step);
  EXPECT_EQ(count_kind(ring.drain(), Kind::gap), 0);
}

TEST(Ring, KeepsTheEndOfAScopeWhoseBeginItKept) {
  SmallRing ring;
  ring.append(Kind::step, 55);
  ring.append(Kind::scope_begin, 3);
  ring.append(Kind::scope_end, 3);
  const auto events = ring.drain();
  ASSERT_THAT(events, SizeIs(58));
  EXPECT_EQ(events[55], (log::Event{.time_ns = 56, .kind = Kind::scope_begin}));
  EXPECT_EQ(events[56], (log::Event{.time_ns = 61, .kind = Kind::scope_end}));
}

TEST(Ring, MarksOneGapWhereStepsWereLost) {
  SmallRing ring;
  ring.append(Kind::step, 70);
  ring.drain();
  ring.append(Kind::step, 2);
  const auto events = ring.drain();
  ASSERT_THAT(events, SizeIs(3));
  EXPECT_EQ(events.front().kind, Kind::gap);
}

TEST(Ring, DropsAStepAndItsCountsTogether) {
  SmallRing ring;
  ring.append(Kind::step, 62);
  ring.append_together(std::array{record::word(Kind::step_samples, 8), record::word(Kind::step)});
  EXPECT_EQ(ring.dropped(), 2U);
  EXPECT_EQ(count_kind(ring.drain(), Kind::step_samples), 0);
}

TEST(Calibrator, ConvertsTicksOnBothSidesOfItsLastReading) {
  record::Calibrator calibrator{{.ticks = 1000, .ns = 0}};
  const record::Calibration calibration = calibrator.update({.ticks = 5000, .ns = 1000});
  EXPECT_EQ(calibration.to_ns(3000), 500);
  EXPECT_EQ(calibration.to_ns(9000), 2000);
}

TEST(Calibrator, KeepsItsRateWhenTheCounterJumpsBack) {
  record::Calibrator calibrator{{.ticks = 1000, .ns = 0}};
  calibrator.update({.ticks = 5000, .ns = 1000});
  EXPECT_EQ(calibrator.update({.ticks = 100, .ns = 2000}).to_ns(500), 2100);
}

TEST(Calibrator, LearnsANewRateWithinTwoSeconds) {
  constexpr std::int64_t second_ns = 1'000'000'000;
  record::ClockReading now;
  record::Calibrator calibrator{now};
  const auto rate_after_a_second = [&](std::uint64_t ticks_per_ns) {
    now = {.ticks = now.ticks + (ticks_per_ns * second_ns), .ns = now.ns + second_ns};
    return calibrator.update(now).ns_per_tick;
  };
  for (int i = 0; i < 10; ++i) EXPECT_EQ(rate_after_a_second(2), 0.5);
  rate_after_a_second(4);
  EXPECT_EQ(rate_after_a_second(4), 0.25);
}

void take_steps(int count) {
  for (int i = 0; i < count; ++i) {
    {
      STEPWATCH_SCOPE("forward");
      STEPWATCH_SCOPE("layer");
    }
    step({.samples = 2});
  }
}

using Recorder = RecordingFixture;

TEST_F(Recorder, KeepsOrCountsEveryEventOfManyThreads) {
  constexpr int thread_count = 20;
  constexpr int scopes = 20'000;  // More than the later, smaller rings hold.
  {
    const Recording recording{run()};
    std::barrier together{thread_count};
    std::array<std::jthread, thread_count> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread{[&together] {
        for (int i = 0; i < scopes; ++i) {
          STEPWATCH_SCOPE("work");
        }
        together.arrive_and_wait();  // So that each has a ring of its own.
      }};
    }
  }
  const auto events = events_in(log_bytes());
  EXPECT_EQ(count_kind(events, Kind::thread_start), thread_count);
  EXPECT_EQ(count_kind(events, Kind::scope_begin) + count_kind(events, Kind::scope_end) +
                static_cast<std::ptrdiff_t>(timeline().dropped_events),
            2 * thread_count * scopes);
}

TEST_F(Recorder, GivesThousandsOfShortLivedThreadsOneRingButKeepsThemApart) {
  {
    const Recording recording{run()};
    const std::uintmax_t shared_bytes = fs::file_size(rings().at(0));
    for (int i = 0; i < 2000; ++i) std::thread{[] { STEPWATCH_SCOPE("task"); }}.join();
    step();
    EXPECT_EQ(fs::file_size(rings().at(0)), shared_bytes);
  }
  EXPECT_THAT(timeline().scopes.main, IsEmpty());
  EXPECT_EQ(counts_of(timeline().scopes.background), (ScopeCounts{{"task", 2000}}));
}

TEST_F(Recorder, MovesALiveThreadOnToTheNextRecording) {
  std::latch first_done{1};
  std::latch second_began{1};
  std::jthread thread;
  {
    const Recording first{scratch("first")};
    thread = std::jthread{[&] {
      take_steps(3);
      first_done.count_down();
      second_began.wait();
      take_steps(5);
    }};
    first_done.wait();
  }
  {
    const Recording second{run()};
    second_began.count_down();
    thread.join();
  }
  EXPECT_THAT(timeline_of(scratch("first")).steps, SizeIs(3));
  EXPECT_THAT(timeline().steps, SizeIs(5));
  EXPECT_EQ(counts_of(timeline().scopes.main), (ScopeCounts{{"layer", 5}}));
  EXPECT_THAT(rings(), IsEmpty());
}

TEST_F(Recorder, RecordsNothingOfAForkedChild) {
  {
    const Recording recording{run()};
    take_steps(2);
    Child worker{[] {
      take_steps(100);
      record::close(Status::failed);
    }};
    ASSERT_EQ(worker.exit_code(), 0);
    EXPECT_THAT(rings(), SizeIs(1));
    take_steps(1);
  }
  EXPECT_THAT(log::list_logs(run()), SizeIs(1));
  EXPECT_THAT(timeline().steps, SizeIs(3));
  EXPECT_EQ(timeline().status, Status::finished);
}

TEST_F(Recorder, LetsAForkedChildStartItsOwnRecording) {
  const Recording recording{run()};
  take_steps(2);
  Child child{[this] {
    const Recording own{scratch("child")};
    take_steps(4);
  }};
  ASSERT_EQ(child.exit_code(), 0);
  EXPECT_THAT(timeline_of(scratch("child")).steps, SizeIs(4));
}

TEST_F(Recorder, UsesTheMonotonicClockOnRequest) {
  set_variable("STEPWATCH_CLOCK", "monotonic");
  EXPECT_EQ(record::choose_tick_source(), record::TickSource::monotonic);
  const std::int64_t before_ns = record::monotonic_ns();
  {
    const Recording recording{run()};
    take_steps(100);
  }
  const std::int64_t elapsed_ns = record::monotonic_ns() - before_ns;
  const analysis::Timeline recorded = timeline();
  ASSERT_THAT(recorded.steps, SizeIs(100));
  EXPECT_GT(recorded.steps.back().end_ns, recorded.first_step_begin_ns);
  EXPECT_LE(recorded.steps.back().end_ns, elapsed_ns);
}

TEST_F(Recorder, WithoutSharedMemoryRecordsAllAndWarnsOnce) {
  set_variable("STEPWATCH_SHM_DIR", scratch("nowhere"));
  Child job{[this] {
    if (std::freopen(scratch("stderr").c_str(), "w", stderr) == nullptr) ::_exit(2);
    const Recording recording{run()};
    take_steps(10);
    std::fflush(stderr);
  }};
  ASSERT_EQ(job.exit_code(), 0);
  EXPECT_THAT(timeline().steps, SizeIs(10));
  EXPECT_TRUE(timeline().properties.is_unprotected);
  const std::string warnings = read_text(scratch("stderr"));
  EXPECT_THAT(warnings, HasSubstr("no usable shared memory"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
}

TEST_F(Recorder, PastTheSizeLimitKeepsStepsAndPhasesAndCountsTheScopes) {
  set_variable("STEPWATCH_MAX_LOG_MB", "0");
  {
    const Recording recording{run()};
    take_steps(50);
  }
  const analysis::Timeline recorded = timeline();
  EXPECT_THAT(recorded.steps, SizeIs(50));
  EXPECT_EQ(count_kind(events_in(log_bytes()), Kind::phase_begin), 50);
  EXPECT_THAT(recorded.scopes.main, IsEmpty());
  EXPECT_EQ(recorded.dropped_events, 100U);
  EXPECT_TRUE(recorded.properties.reached_size_limit);
}

TEST_F(Recorder, RefusesASizeLimitThatIsNoNumberBeforeMakingTheRun) {
  set_variable("STEPWATCH_MAX_LOG_MB", "1G");
  EXPECT_THAT(error_of([this] { const Recording recording{run()}; }), HasSubstr("STEPWATCH_MAX_LOG_MB"));
  EXPECT_FALSE(fs::exists(run()));
}

TEST_F(Recorder, GivesNamesBeyondTheLimitOneSharedName) {
  constexpr std::size_t name_count = record::max_names + 500;
  Child job{[this] {  // Names last as long as their process.
    const Recording recording{run()};
    for (std::size_t i = 0; i < name_count; ++i) const Scope scope{Name{"item " + std::to_string(i)}};
    const Scope known{Name{"item 0"}};
  }};
  ASSERT_EQ(job.exit_code(), 0);
  const ScopeCounts counts = counts_of(timeline().scopes.main);
  EXPECT_LE(counts.size(), record::max_names + 1);
  EXPECT_EQ(counts.at("(too many names)"), name_count - (counts.size() - 1));
  EXPECT_EQ(counts.at("item 0"), 2U);
}

TEST_F(Recorder, CutsALongNameBetweenCharacters) {
  const std::string start(record::max_name_bytes - 4, 'a');
  {
    const Recording recording{run()};
    const Scope scope{Name{start + "€€€"}};
  }
  EXPECT_EQ(counts_of(timeline().scopes.main), (ScopeCounts{{start + "€", 1}}));
}

class Salvage : public RecordingFixture {
 protected:
  /// Enough that some are written and some are not, and too few to fill the ring.
  static constexpr int steps = 20'000;

  /// A job that takes its steps and then stops itself in the middle of one more.
  [[nodiscard]] Child start_job() const {
    return Child{[this] {
      const Recording recording{run()};
      take_steps(steps);
      STEPWATCH_SCOPE("named at the last moment");
      STEPWATCH_SCOPE("backward");
      std::raise(SIGSTOP);
    }};
  }
};

TEST_F(Salvage, AKilledProcessLosesNoFinishedStepAndLeavesNoRing) {
  Child child = start_job();
  ASSERT_TRUE(child.stops());
  child.kill();
  ASSERT_THAT(rings(), SizeIs(1));

  const analysis::Timeline recorded = timeline();
  EXPECT_EQ(recorded.status, Status::killed);
  EXPECT_EQ(recorded.steps.size(), steps);
  EXPECT_EQ(required(recorded.partial_step).phase, log::Phase::backward);
  EXPECT_EQ(counts_of(recorded.scopes.main), (ScopeCounts{{"layer", steps}, {"named at the last moment", 1}}));
  EXPECT_EQ(recorded.lost_bytes, 0U);
  EXPECT_THAT(rings(), IsEmpty());
}

TEST_F(Salvage, DoneTwiceDuplicatesNothing) {
  Child child = start_job();
  ASSERT_TRUE(child.stops());
  child.kill();
  const fs::path ring = rings().at(0);
  fs::copy_file(ring, scratch("copy"));
  EXPECT_EQ(timeline().steps.size(), steps);
  EXPECT_EQ(timeline().steps.size(), steps) << "from the saved tail";

  fs::copy_file(scratch("copy"), ring);  // As if the first reader had died before removing it.
  EXPECT_EQ(timeline().steps.size(), steps);
  EXPECT_THAT(rings(), IsEmpty());
}

TEST_F(Salvage, ALiveProcessIsRunningAndKeepsItsRing) {
  Child child = start_job();
  ASSERT_TRUE(child.stops());
  const auto before = rings();
  EXPECT_EQ(job().status, Status::running);
  EXPECT_THAT(rings(), ElementsAre(before.at(0)));
  EXPECT_FALSE(fs::exists(log::tail_path(log::list_logs(run()).at(0))));
}

TEST_F(Salvage, AProcessOnAnotherHostIsRunningUntilItsLogFallsSilent) {
  Child child = start_job();
  ASSERT_TRUE(child.stops());
  child.kill();
  fs::remove(rings().at(0));
  const fs::path path = log::list_logs(run()).at(0);
  fs::last_write_time(path, fs::file_time_type::clock::now());
  EXPECT_EQ(job().status, Status::running);
  fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours{1});
  EXPECT_EQ(job().status, Status::killed);
}

TEST_F(Salvage, LeavesAloneAFileThatALogWronglyCallsItsRing) {
  write_file(scratch("model.pt"), "weights");
  write_file(run() / "a.swlog",
             log::file_header() + log::facts_chunk(log::property_fact(log::key::ring, scratch("model.pt").native())));
  EXPECT_THAT(timeline().steps, IsEmpty());
  EXPECT_EQ(read_text(scratch("model.pt")), "weights");
}

}  // namespace
}  // namespace stepwatch::test
