// The public C++ interface, and what its hot path promises.
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <new>
#include <thread>

#include "record/clock.hpp"
#include "recording_fixture.hpp"
#include "stepwatch/stepwatch.hpp"

namespace {

thread_local std::size_t allocations = 0;

}  // namespace

// These serve the whole test program. Were they inlined, the compiler would see `free` meet `new`, and warn.
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size == 0 ? 1 : size);
}
[[gnu::noinline]] void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc{};
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace stepwatch::test {
namespace {

namespace fs = std::filesystem;
using log::Status;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

using Api = RecordingFixture;

TEST_F(Api, ARecordingLeavesAFinishedRunAndNoRing) {
  {
    const Recording recording{run()};
    EXPECT_EQ(recording.directory(), run());
    step();
  }
  EXPECT_EQ(job().status, Status::finished);
  EXPECT_THAT(timeline().steps, SizeIs(1));
  EXPECT_THAT(rings(), IsEmpty());
}

TEST_F(Api, ScopesNestIntoATree) {
  const Name epoch{"epoch"};  // Made before the recording, as a global one would be.
  {
    const Recording recording{run()};
    const Scope outer{epoch};
    for (int i = 0; i < 3; ++i) {
      STEPWATCH_SCOPE("augment");
      STEPWATCH_SCOPE("crop");
    }
  }
  const auto scopes = timeline().scopes.main;
  ASSERT_EQ(counts_of(scopes), (ScopeCounts{{"epoch", 1}}));
  ASSERT_EQ(counts_of(scopes[0].children), (ScopeCounts{{"augment", 3}}));
  EXPECT_EQ(counts_of(scopes[0].children[0].children), (ScopeCounts{{"crop", 3}}));
}

TEST_F(Api, AScopeNamedLikeAPhaseIsRecordedAsThatPhase) {
  {
    const Recording recording{run()};
    for (const log::Phase phase : log::phases) const Scope scope{Name{name_of(phase)}};
    step();
  }
  std::vector<std::uint64_t> edges;
  for (const log::Event& event : events_in(log_bytes())) {
    if (event.kind == log::Kind::phase_begin || event.kind == log::Kind::phase_end) {
      edges.push_back(event.value);
    }
  }
  ASSERT_THAT(edges, SizeIs(2 * log::phase_count));
  for (std::size_t i = 0; i < edges.size(); ++i) EXPECT_EQ(edges[i], index_of(log::phases[i / 2]));
  EXPECT_THAT(timeline().scopes.main, IsEmpty());
}

TEST_F(Api, AStepCarriesItsCountsAndLaterStepsCountOnFromItsIndex) {
  {
    const Recording recording{run()};
    step({.samples = 32, .tokens = 4096, .index = 10'000});
    step();
  }
  const analysis::Timeline recorded = timeline();
  ASSERT_THAT(recorded.steps, SizeIs(2));
  EXPECT_EQ(recorded.steps[0].counts.samples.or_zero(), 32);
  EXPECT_EQ(recorded.steps[0].counts.tokens.or_zero(), 4096);
  EXPECT_FALSE(recorded.steps[1].counts.samples.is_known());
  EXPECT_EQ(recorded.number(0), 10'000U);
  EXPECT_EQ(recorded.number(1), 10'001U);
}

TEST_F(Api, WhatHappensOutsideARecordingIsNotInIt) {
  step();
  {
    STEPWATCH_SCOPE("around");
    const Recording recording{run()};
    step();
  }
  step();
  EXPECT_THAT(timeline().steps, SizeIs(1));
  EXPECT_THAT(timeline().scopes.main, IsEmpty());
}

TEST_F(Api, AnExceptionThatUnwindsTheRecordingMakesTheRunFailed) {
  const auto train = [this] {
    const Recording recording{run()};
    step();
    throw std::runtime_error("out of memory");
  };
  EXPECT_THROW(train(), std::runtime_error);
  EXPECT_EQ(job().status, Status::failed);
  EXPECT_THAT(timeline().steps, SizeIs(1));
}

TEST_F(Api, ASecondRecordingThrowsAndTheFirstGoesOn) {
  {
    const Recording recording{run()};
    EXPECT_THAT(error_of([this] { const Recording second{scratch("second")}; }), HasSubstr("already"));
    step();
  }
  EXPECT_FALSE(fs::exists(scratch("second")));
  EXPECT_THAT(timeline().steps, SizeIs(1));
}

TEST_F(Api, ADirectoryThatWasRecordedIntoIsRefused) {
  const auto record_once = [this] { const Recording recording{run()}; };
  record_once();
  EXPECT_THAT(error_of(record_once), HasSubstr("it holds another run"));
  EXPECT_THAT(log::list_logs(run()), SizeIs(1));
}

TEST_F(Api, RanksWithOneRunIdShareADirectory) {
  set_variable("WORLD_SIZE", "3");
  for (const char* rank : {"0", "2"}) {
    set_variable("RANK", rank);
    const Recording recording{run(), "job"};
    step();
  }
  EXPECT_THAT(job().ranks, SizeIs(2));
  EXPECT_THAT(job().missing_ranks, testing::ElementsAre(1));
}

TEST_F(Api, UnderALauncherARecordingJoinsThatRun) {
  set_variable("STEPWATCH_DIR", run());
  {
    const Recording recording;
    EXPECT_EQ(recording.directory(), run());
    EXPECT_THROW(Recording{scratch("own")}, Error);
    step();
  }
  EXPECT_THAT(timeline().steps, SizeIs(1));
}

TEST_F(Api, UnderALauncherARecordingFillsItsOwnDirectoryToo) {
  set_variable("STEPWATCH_DIR", run());
  {
    const Recording recording{scratch("own")};
    EXPECT_EQ(recording.directory(), scratch("own"));
    std::thread{[] { STEPWATCH_SCOPE("aside"); }}.join();
    for (int i = 0; i < 100; ++i) step();
  }
  for (const fs::path& directory : {run(), scratch("own")}) {
    const analysis::Timeline recorded = timeline_of(directory);
    EXPECT_THAT(recorded.steps, SizeIs(100));
    EXPECT_THAT(recorded.scopes.background, SizeIs(1));
    EXPECT_EQ(recorded.status, log::Status::finished);
  }
  EXPECT_THAT(rings(), IsEmpty());
}

TEST_F(Api, DisablingLeavesNoFile) {
  set_variable("STEPWATCH_DISABLE", "1");
  const Recording recording{run()};
  STEPWATCH_SCOPE("work");
  step();
  EXPECT_TRUE(recording.directory().empty());
  EXPECT_FALSE(fs::exists(run()));
  EXPECT_THAT(rings(), IsEmpty());
}

using HotPath = RecordingFixture;

/// Enough to go round the largest ring more than once.
constexpr int many_steps = 100'000;

/// The first call makes the names and takes a ring.
void take_busy_steps(int count) {
  for (int i = 0; i < count; ++i) {
    {
      STEPWATCH_SCOPE("forward");
      STEPWATCH_SCOPE("layer");
    }
    step({.samples = 32});
  }
}

TEST_F(HotPath, AllocatesNothing) {
  const std::size_t at_start = allocations;
  const Recording recording{run()};
  take_busy_steps(1);
  const std::size_t when_warm = allocations;
  take_busy_steps(many_steps);
  EXPECT_EQ(allocations, when_warm);
  EXPECT_GT(when_warm, at_start) << "allocations are not being counted";
}

constexpr int made_a_system_call = 3;
constexpr int has_no_seccomp = 4;

/// From here on, a system call by this thread ends the process with `made_a_system_call`.
void forbid_system_calls() {
  // A host whose counter can't be trusted may have no way to read its clock without the kernel.
  const bool needs_clock = record::choose_tick_source() == record::TickSource::monotonic;
  const auto also_allowed = static_cast<std::uint32_t>(needs_clock ? SYS_clock_gettime : SYS_exit_group);
  std::array<sock_filter, 5> filter{{
      {.code = BPF_LD | BPF_W | BPF_ABS, .jt = 0, .jf = 0, .k = offsetof(seccomp_data, nr)},
      {.code = BPF_JMP | BPF_JEQ, .jt = 2, .jf = 0, .k = SYS_exit_group},
      {.code = BPF_JMP | BPF_JEQ, .jt = 1, .jf = 0, .k = also_allowed},
      {.code = BPF_RET, .jt = 0, .jf = 0, .k = SECCOMP_RET_TRAP},
      {.code = BPF_RET, .jt = 0, .jf = 0, .k = SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program{.len = filter.size(), .filter = filter.data()};
  std::signal(SIGSYS, [](int) { ::syscall(SYS_exit_group, made_a_system_call); });
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    ::_exit(has_no_seccomp);
  }
}

TEST_F(HotPath, MakesNoSystemCall) {
  Child control{[] {
    forbid_system_calls();
    ::syscall(SYS_getppid);
  }};
  const int control_code = control.exit_code();
  if (control_code == has_no_seccomp) GTEST_SKIP() << "this kernel has no seccomp filters";
  ASSERT_EQ(control_code, made_a_system_call);

  Child child{[this] {
    const Recording recording{run()};
    take_busy_steps(1);
    forbid_system_calls();
    take_busy_steps(many_steps);
    ::syscall(SYS_exit_group, 0);
  }};
  EXPECT_EQ(child.exit_code(), 0);
  EXPECT_GT(timeline().steps.size(), 1U);
}

}  // namespace
}  // namespace stepwatch::test
