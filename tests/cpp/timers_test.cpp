#include "stepwatch/timers.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "compat/timers/readings.hpp"
#include "compat/timers/wording.hpp"
#include "log/decoder.hpp"
#include "record/ring.hpp"
#include "recording_fixture.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {
namespace {

using namespace std::chrono_literals;
using log::Kind;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;
using testing::Pair;
using testing::StartsWith;

/// Rank 0 of two. The other sends `reply`.
struct TwoRanks : Communicator {
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 2; }
  void barrier() override { ++barriers; }
  std::vector<std::string> all_gather(std::string_view bytes) override { return {std::string{bytes}, reply}; }

  std::string reply;
  int barriers = 0;
};

void run_briefly(Timer& timer) {
  timer.start();
  timer.stop();
}

TEST(Timer, AddsUpItsSpansAndKeepsItsActiveTime) {
  Timer timer{"x"};
  const auto before = std::chrono::steady_clock::now();
  for (int i = 0; i < 3; ++i) {
    timer.start();
    std::this_thread::sleep_for(2ms);
    timer.stop();
  }
  const Seconds elapsed = timer.elapsed({.reset = false});
  EXPECT_GE(elapsed, 6ms);
  EXPECT_LE(elapsed, std::chrono::steady_clock::now() - before);
  EXPECT_EQ(timer.elapsed(), elapsed);
  EXPECT_EQ(timer.elapsed(), 0s);
  EXPECT_EQ(timer.active_time(), elapsed);
}

TEST(Timers, KeepsLevelsAndRefusesMistakes) {
  Timers timers{1, LogOption::max, {.strict = true}};
  timers("silent").stop();
  EXPECT_THROW(timers("silent").elapsed(), Error);
  const Timer& made = timers("x", 1);
  EXPECT_EQ(&made, &timers("x"));
  EXPECT_THROW(timers("x", 0), Error);
  EXPECT_THROW(timers("y", 3), Error);
  EXPECT_THROW(timers("x").stop(), Error);
  EXPECT_THROW(timers.table({.normalizer = 0}), Error);
  EXPECT_EQ(timers.table(), std::nullopt);
}

TEST(Timers, MatchesTheRanksTimesByName) {
  const auto ranks = std::make_shared<TwoRanks>();
  ranks->reply = timing::encode_readings({{.name = "theirs", .elapsed = 8s}, {.name = "both", .elapsed = 6s}});
  Timers timers{2, LogOption::max, {.ranks = ranks}};
  run_briefly(timers("both"));
  const Seconds own = timers("both").elapsed({.reset = false, .barrier = true});

  const auto rows = timers.gather({.normalizer = 2, .barrier = true});
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0].name, "both");
  EXPECT_THAT(rows[0].by_rank, ElementsAre(Pair(0, own / 2), Pair(1, 3s)));
  EXPECT_THAT(rows[1].by_rank, ElementsAre(Pair(1, 4s)));
  EXPECT_EQ(ranks->barriers, 2);
}

TEST(Timers, NeverShowsAGarbledGatherAsFiguresAcrossRanks) {
  const auto ranks = std::make_shared<TwoRanks>();
  const std::string whole = timing::encode_readings({{.name = "x", .elapsed = 1s}});
  Timers timers{2, LogOption::all, {.ranks = ranks}};
  run_briefly(timers("x"));
  testing::internal::CaptureStderr();
  for (const std::string& reply : {std::string{}, std::string(64, 'x'), whole.substr(0, whole.size() - 1)}) {
    ranks->reply = reply;
    EXPECT_THAT(timers.gather({.reset = false}), IsEmpty());
    EXPECT_THAT(timers.table({.reset = false}), Optional(StartsWith("time (ms):\n    x ..")));
  }
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_THAT(warnings, HasSubstr("cannot gather"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
}

TEST(TimerTable, AlignsRanksOfOneAndTwoDigits) {
  const std::array rows{TimerFigures{.name = "x", .by_rank = {{9, 1ms}, {10, 2ms}, {100, 3ms}}}};
  EXPECT_EQ(timing::format_table(rows, LogOption::all, true),
            "times across ranks (ms):\n  x:\n     rank  9: 1.00\n     rank 10: 2.00\n     rank 100: 3.00");
}

using RecordedTimers = RecordingFixture;

TEST_F(RecordedTimers, OverlapInTheLogAndCountAsPhasesIfSoNamed) {
  for (const char* clock : {"counter", "monotonic"}) {
    set_variable("STEPWATCH_CLOCK", clock);
    Timers timers{2, LogOption::max};
    run_briefly(timers("a"));
    {
      const Recording recording{scratch(clock)};
      timers("a").start();
      timers("b").start();
      timers("a").elapsed();
      timers("a").stop();
      run_briefly(timers("forward"));
      timers("b").reset();
      Timer{"left running"}.start();
    }
    log::Contents contents;
    const std::string bytes = read_text(log::list_logs(scratch(clock)).at(0));
    log::index_file(bytes, contents);
    std::vector<std::string> edges;
    for (const log::Event& event : events_in(bytes)) {
      if (event.kind == Kind::timer_begin) edges.push_back("+" + contents.names.at(event.value));
      if (event.kind == Kind::timer_end) edges.push_back("-" + contents.names.at(event.value));
      if (event.kind == Kind::phase_begin) edges.emplace_back(name_of(static_cast<log::Phase>(event.value)));
    }
    EXPECT_THAT(edges, ElementsAre("+a", "+b", "-a", "forward", "-b", "+left running", "-left running"));
  }
}

/// A ring of 64 records, the last 8 of them the reserve.
struct TimerRing {
  void append(Kind kind, std::uint64_t name = 0) {
    const std::uint64_t word = record::word(kind, name);
    ring.append(0, {&word, 1});
  }
  [[nodiscard]] std::vector<log::Event> events(bool keep_scopes) const {
    log::EventEncoder encoder;
    return events_in(
        log::file_header().append(record::encode_chunk(ring, {}, ring.cursor.head, {}, keep_scopes, encoder).bytes));
  }

  record::Ring ring{1, 64};
  std::array<detail::Record, 64> records{};  // The ring finds them right behind itself.
};

TEST(TimersInAFullRing, AreDroppedInPairsAndLeaveTheReserveToSteps) {
  TimerRing full;
  full.append(Kind::timer_begin, 1);
  for (int i = 0; i < 55; ++i) full.append(Kind::step);
  for (int i = 0; i < 100; ++i) {
    full.append(Kind::timer_begin, 2);
    if (i == 50) full.append(Kind::timer_end, 1);
    full.append(Kind::timer_end, 2);
  }
  full.append(Kind::step);
  const auto events = full.events(true);
  ASSERT_EQ(events.size(), 59U);
  EXPECT_EQ(events[56], (log::Event{.time_ns = 0, .kind = Kind::timer_end, .value = 1}));
  EXPECT_EQ(events[57].kind, Kind::step);
  EXPECT_EQ(events[58], (log::Event{.time_ns = 0, .kind = Kind::dropped, .value = 200}));
}

TEST(TimersInAFullLog, AreLeftOutAndCounted) {
  TimerRing timers;
  for (const Kind kind : {Kind::timer_begin, Kind::step, Kind::timer_end}) timers.append(kind);
  EXPECT_THAT(timers.events(false), ElementsAre(log::Event{.time_ns = 0, .kind = Kind::step},
                                                log::Event{.time_ns = 0, .kind = Kind::dropped, .value = 2}));
}

}  // namespace
}  // namespace stepwatch::test
