// The bytes of a log.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <random>
#include <span>

#include "log/crc32c.hpp"
#include "log/decoder.hpp"
#include "log/encoder.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using namespace std::string_literals;
using log::Event;
using log::Kind;
using testing::HasSubstr;
using Events = std::vector<Event>;

std::string varint(std::uint64_t value) {
  std::array<char, log::max_varint_size> bytes{};
  return {bytes.data(), log::put_varint(bytes.data(), value)};
}

std::string events_chunk(std::span<const Event> events, std::uint64_t stream = 1) {
  log::EventEncoder encoder;
  encoder.begin(stream, events.front().time_ns);
  for (const Event& event : events) encoder.add(event);
  return std::string{encoder.finish()};
}

/// A chunk with a right checksum around any payload below 256 bytes.
std::string chunk_of_type(char type, const std::string& payload) {
  const std::string checked = std::string{type, static_cast<char>(payload.size()), 0, 0} + payload;
  const std::uint32_t crc = log::crc32c(checked);
  std::string crc_bytes(sizeof crc, '\0');
  std::memcpy(crc_bytes.data(), &crc, sizeof crc);
  return std::string{log::chunk_marker} + crc_bytes + checked;
}

log::Contents contents_of(std::string_view bytes) {
  log::Contents contents;
  log::index_file(bytes, contents);
  return contents;
}

/// Every kind, with times and values of all sizes that often repeat.
Events random_events(std::size_t count, unsigned seed) {
  std::mt19937_64 random{seed};
  const auto up_to_bits = [&random](unsigned bits) -> std::uint64_t {
    const std::uint64_t shift = 63 - (random() % bits);
    return random() % 3 == 0 ? 0 : random() >> shift;
  };
  Events events;
  std::int64_t time_ns = 0;
  while (events.size() < count) {
    time_ns += static_cast<std::int64_t>(up_to_bits(40));
    const auto kind = static_cast<std::uint8_t>(random() % 64);
    if (kind == log::next_mark_tag || kind == log::next_reached_tag) continue;  // They are no kinds of their own.
    events.push_back({.time_ns = time_ns, .kind = Kind{kind}, .value = up_to_bits(64)});
  }
  return events;
}

std::vector<std::string> in_chunks(std::span<const Event> events, std::size_t size) {
  std::vector<std::string> chunks;
  for (std::size_t i = 0; i < events.size(); i += size) {
    chunks.push_back(events_chunk(events.subspan(i, std::min(size, events.size() - i))));
  }
  return chunks;
}

std::string file_of(const std::vector<std::string>& chunks) {
  std::string file = log::file_header();
  for (const std::string& chunk : chunks) file += chunk;
  return file;
}

TEST(Crc, MatchesTheStandardCheckValues) {
  EXPECT_EQ(log::crc32c(""), 0U);
  EXPECT_EQ(log::crc32c("123456789"), 0xE3069283U);
  EXPECT_EQ(log::crc32c(std::string(32, '\0')), 0x8A9136AAU);
  EXPECT_EQ(log::crc32c(std::string(32, '\xFF')), 0x62A8AB43U);
}

TEST(Varint, PutsTheLowestSevenBitsFirst) {
  EXPECT_EQ(varint(0), "\0"s);
  EXPECT_EQ(varint(127), "\x7F");
  EXPECT_EQ(varint(300), "\xAC\x02");
  EXPECT_EQ(varint(std::numeric_limits<std::uint64_t>::max()).size(), log::max_varint_size);
}

TEST(Varint, ReadsBackEveryWidthAndLeavesWhatFollows) {
  for (unsigned bit = 0; bit < 64; ++bit) {
    for (const std::uint64_t value : {std::uint64_t{1} << bit, ~std::uint64_t{0} >> bit}) {
      const std::string bytes = varint(value) + "rest";
      std::string_view in = bytes;
      std::uint64_t taken = 0;
      ASSERT_TRUE(log::take_varint(in, taken));
      EXPECT_EQ(taken, value);
      EXPECT_EQ(in, "rest");
    }
  }
}

TEST(Varint, IsRefusedWhenCutShortOrTooLong) {
  for (const std::string& bytes : {""s, "\x80"s, std::string(10, '\x80') + "\x01"}) {
    std::string_view in = bytes;
    std::uint64_t value = 0;
    EXPECT_FALSE(log::take_varint(in, value));
  }
}

// If this fails, logs that users have kept can no longer be read.
TEST(Log, FormatOneHasTheseBytes) {
  const std::string bytes =
      "STEPWLOG\x01\0\0\0"
      "\xC5\x57\x10\x5B\xC4\xC3\x01\x0F\0\0"  // 15 bytes of facts:
      "\x01\x04rank\x01\x33"                  //   the property rank is 3
      "\x02\x01\x35\x03run"                   //   name 5 is "run"
      "\xC5\x57\x83\x85\x0B\x25\x02\x0A\0\0"  // 10 bytes of events:
      "\x01\x64"                              //   on stream 1, from 100 ns
      "\x81\x05"                              //   scope 5 begins
      "\xC2\xAC\x02\x05"                      //   300 ns later it ends
      "\x01"                                  //   it begins again: the same time, the same value
      "\x1B"s;                                //   a step
  const Events events{{.time_ns = 100, .kind = Kind::scope_begin, .value = 5},
                      {.time_ns = 400, .kind = Kind::scope_end, .value = 5},
                      {.time_ns = 400, .kind = Kind::scope_begin, .value = 5},
                      {.time_ns = 400, .kind = Kind::step}};
  const std::string facts = log::property_fact("rank", "3") + log::name_fact(5, "run");

  EXPECT_EQ(file_of({log::facts_chunk(facts), events_chunk(events)}), bytes);
  EXPECT_EQ(events_in(bytes), events);
  EXPECT_EQ(contents_of(bytes).properties, (log::Properties{{"rank", "3"}}));
  EXPECT_EQ(contents_of(bytes).names.at(5), "run");
}

TEST(Log, RandomEventsComeBackAsTheyWereWritten) {
  unsigned seed = 0;
  for (const std::size_t chunk_size : {std::size_t{1}, std::size_t{77}, log::EventEncoder::max_events}) {
    const Events events = random_events((3 * chunk_size) + 100, ++seed);
    EXPECT_EQ(events_in(file_of(in_chunks(events, chunk_size))), events) << "seed " << seed;
  }
}

TEST(Log, MarksInTurnLeaveTheirNumbersOut) {
  const auto encoded = [](std::uint64_t stride) {
    std::vector<Event> events;
    for (std::uint64_t i = 0; i < 1000; ++i) {
      const std::uint64_t mark = (8000 + (stride * i) + (i / 300)) & log::mark_number_mask;  // It wraps, and skips.
      events.push_back({.time_ns = 0, .kind = Kind::device_mark, .value = mark});
      events.push_back({.time_ns = 0, .kind = Kind::device_reached, .value = log::reached_value(mark, 13 * (i / 2))});
    }
    std::string bytes = log::file_header();
    log::append_stream(1, events, bytes);
    EXPECT_EQ(events_in(bytes), events);
    return bytes.size();
  };
  EXPECT_LT(2 * encoded(1), encoded(2));
}

TEST(Log, InterleavedStreamsAreKeptApart) {
  const Event first{.time_ns = 10, .kind = Kind::step};
  const Event second{.time_ns = 20, .kind = Kind::step};
  const Event other{.time_ns = 5, .kind = Kind::gap};
  EXPECT_EQ(
      events_in(file_of({events_chunk({&first, 1}, 1), events_chunk({&other, 1}, 900), events_chunk({&second, 1}, 1)})),
      (Events{first, second, other}));
}

TEST(Log, TimeNeverRunsBackwardsWithinOrBetweenChunks) {
  const Event late{.time_ns = 50, .kind = Kind::step};
  const Event early{.time_ns = 40, .kind = Kind::step};
  EXPECT_EQ(events_in(file_of({events_chunk(Events{late, early}), events_chunk({&early, 1})})),
            (Events{late, late, late}));
}

TEST(Log, ATimeThatWouldOverflowEndsItsChunk) {
  const std::string step_after(1, static_cast<char>(log::tag_has_time | static_cast<int>(Kind::step)));
  const std::string payload = "\x01\x00"s + step_after + varint(7) + step_after + varint(log::time_limit_ns);
  EXPECT_EQ(events_in(file_of({chunk_of_type(2, payload)})), (Events{{.time_ns = 7, .kind = Kind::step}}));
}

TEST(Log, ALaterPropertyReplacesAnEarlierOne) {
  const std::string file =
      file_of({log::facts_chunk(log::property_fact("rank", "0")), log::facts_chunk(log::property_fact("rank", "4"))});
  EXPECT_EQ(log::integer_of(contents_of(file).properties, "rank"), 4);
}

TEST(Log, CutAtAnyByteGivesItsWholeChunks) {
  const Events events = random_events(40, 1);
  const std::vector<std::string> chunks = in_chunks(events, 10);
  const std::string file = file_of(chunks);
  std::size_t whole_chunks = 0;
  std::size_t whole_bytes = log::file_header_size;
  for (std::size_t size = 0; size <= file.size(); ++size) {
    if (size == whole_bytes + chunks[whole_chunks].size()) whole_bytes += chunks[whole_chunks++].size();
    const std::string cut = file.substr(0, size);
    Events prefix = events;
    prefix.resize(10 * whole_chunks);
    ASSERT_EQ(events_in(cut), prefix) << size;
    ASSERT_EQ(contents_of(cut).torn_bytes, size - std::min(size, whole_bytes)) << size;
    ASSERT_EQ(contents_of(cut).damaged_bytes, 0U) << size;
  }
}

TEST(Log, AFlippedBitLosesOnlyItsChunkAndIsCounted) {
  Events events = random_events(30, 2);
  const std::vector<std::string> chunks = in_chunks(events, 10);
  events.erase(events.begin() + 10, events.begin() + 20);
  for (std::size_t bit = 0; bit < 8 * chunks[1].size(); ++bit) {
    std::string damaged = chunks[1];
    damaged[bit / 8] = static_cast<char>(static_cast<unsigned char>(damaged[bit / 8]) ^ (1U << (bit % 8)));
    const std::string file = file_of({chunks[0], damaged, chunks[2]});
    Events read = events_in(file);
    ASSERT_EQ(read.at(10).kind, Kind::gap) << bit;
    read.erase(read.begin() + 10);
    ASSERT_EQ(read, events) << bit;
    ASSERT_EQ(contents_of(file).damaged_bytes, damaged.size()) << bit;
  }
}

TEST(Log, AnUnknownEventKindDoesNotDisturbTheEventsAroundIt) {
  const Events events{{.time_ns = 1, .kind = Kind::step_samples, .value = 8},
                      {.time_ns = 500, .kind = Kind{63}, .value = 1'000'000},
                      {.time_ns = 900, .kind = Kind::step_samples, .value = 8}};
  EXPECT_EQ(events_in(file_of({events_chunk(events)})), events);
}

TEST(Log, AnUnknownChunkTypeIsSkippedAndIsNoDamage) {
  const Events events = random_events(5, 3);
  const std::string file = file_of({chunk_of_type(99, "\x01\x00\x1B"s), events_chunk(events)});
  EXPECT_EQ(events_in(file), events);
  EXPECT_EQ(contents_of(file).damaged_bytes, 0U);
}

TEST(Log, AnUnknownFactKindIsSkipped) {
  std::string unknown = log::property_fact("7", "from the future");
  unknown.front() = 99;
  const std::string file = file_of({log::facts_chunk(unknown + log::property_fact("host", "a"))});
  EXPECT_EQ(contents_of(file).properties, (log::Properties{{"host", "a"}}));
  EXPECT_TRUE(contents_of(file).names.empty());
}

TEST(Log, ANewerFormatIsRefusedWithAdviceToUpgrade) {
  EXPECT_EQ(error_of([] { contents_of("STEPWLOG\x02\0\0\0"s); }),
            "it has format 2, and this stepwatch reads up to format 1; upgrade stepwatch");
}

TEST(Log, AForeignFileIsRefusedAsSuch) {
  EXPECT_THAT(error_of([] { contents_of(R"({"traceEvents": []})"); }), HasSubstr("not a stepwatch log"));
  EXPECT_THAT(error_of([] { contents_of("no"); }), HasSubstr("not a stepwatch log"));
}

}  // namespace
}  // namespace stepwatch::test
