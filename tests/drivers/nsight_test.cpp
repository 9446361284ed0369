// NVTX ranges, profiled steps and the timers' options, as a profiler and a driver see them.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "cpp/recording_fixture.hpp"
#include "drivers/cuda/stand_in.hpp"
#include "drivers/nvtx-injection/stand_in.hpp"
#include "record/record.hpp"
#include "stepwatch/stepwatch.hpp"
#include "stepwatch/timers.hpp"

namespace stepwatch::test {
namespace {

class Nsight : public RecordingFixture {
 protected:
  using Kind = log::Kind;

  void SetUp() override {
    RecordingFixture::SetUp();
    Dl_info library{};
    ::dladdr(reinterpret_cast<void*>(stand_in_nvtx_take_calls), &library);
    set_variable("NVTX_INJECTION64_PATH", library.dli_fname);
    set_variable("STEPWATCH_NVTX", std::nullopt);
    set_variable("STEPWATCH_PROFILE_STEPS", std::nullopt);
    stand_in_nvtx_take_calls();
    stand_in_cuda_reset();
    stand_in_cuda_use_device(0);
  }

  static std::string ranges() { return stand_in_nvtx_take_calls(); }
  static bool is_profiling() { return stand_in_cuda_calls("cuProfilerStart") > stand_in_cuda_calls("cuProfilerStop"); }

  /// Records a loop, with a letter for each of its parts, and returns that in capitals where the profiler was running.
  /// `d` is a batch, `f` a forward and backward pass, `x` and `y` are two optimizers' updates, and `s` is `step()`.
  std::string profiled(const std::string& steps, std::string loop) {
    set_variable("STEPWATCH_PROFILE_STEPS", steps);
    const Recording recording{scratch(std::to_string(++runs_))};
    for (char& part : loop) {
      if (part == 's') step();
      if (part == 's' || part == ' ') continue;
      const auto [begin, end] = edges_of(part);
      record::emit(begin, static_cast<std::uint64_t>(part));
      if (is_profiling()) part = static_cast<char>(part - 'a' + 'A');
      record::emit(end);
    }
    return loop;
  }
  [[nodiscard]] std::size_t steps_reported() const { return timeline_of(scratch(std::to_string(runs_))).steps.size(); }

 private:
  static std::pair<Kind, Kind> edges_of(char part) {
    if (part == 'd') return {Kind::fetch_begin, Kind::fetch_end};
    if (part == 'f') return {Kind::backward_begin, Kind::backward_end};
    return {Kind::update_begin, Kind::update_end};
  }

  int runs_ = 0;
};

TEST_F(Nsight, NothingIsCalledUnlessAskedFor) {
  set_variable("STEPWATCH_NVTX", "0");
  const Recording recording{run()};
  Timer timer{"timer"};
  timer.start();
  {
    STEPWATCH_SCOPE("scope");
  }
  timer.stop();
  step();
  EXPECT_EQ(ranges(), "");
  EXPECT_EQ(stand_in_cuda_calls("cuProfilerStart") + stand_in_cuda_calls("cuCtxSynchronize"), 0);
}

TEST_F(Nsight, ScopesTimersAndPhasesAreRangesAndAreStillRecorded) {
  set_variable("STEPWATCH_NVTX", "1");
  {
    const Recording recording{run()};
    Timer timer{"timer"};
    for (int i = 0; i < 3; ++i) {
      {
        STEPWATCH_SCOPE("data");
        STEPWATCH_SCOPE("decode");
      }
      timer.start();
      record::emit(Kind::forward_begin, log::forward_value(5, true, true));
      record::emit(Kind::phase_begin, log::index_of(log::Phase::gc));
      record::emit(Kind::phase_end, log::index_of(log::Phase::gc));
      record::emit(Kind::forward_end, static_cast<std::uint64_t>(log::Outcome::raised));
      timer.stop();
      step();
      EXPECT_EQ(ranges(), "+data +decode -decode -data +timer +forward +gc -gc -forward -timer");
    }
  }
  EXPECT_EQ(timeline().steps.size(), 3);
}

TEST_F(Nsight, RangesMayEndOutOfOrderAndOnAnotherThread) {
  set_variable("STEPWATCH_NVTX", "1");
  const Recording recording{run()};
  Timer a{"a"};
  Timer b{"b"};
  a.start();
  b.start();
  a.stop();
  std::thread{[&b] { b.stop(); }}.join();
  EXPECT_EQ(ranges(), "+a +b -a -b");
}

TEST_F(Nsight, RangesAreBalancedWhenScopesCrossTheRecordingsEnds) {
  set_variable("STEPWATCH_NVTX", "1");
  {
    auto early = std::make_unique<Scope>(Name{"early"});
    auto recording = std::make_unique<Recording>(run());
    STEPWATCH_SCOPE("outer");
    early.reset();
    STEPWATCH_SCOPE("inner");
    recording.reset();
  }
  EXPECT_EQ(ranges(), "+outer +inner -inner -outer");
}

TEST_F(Nsight, AForkedChildMakesNoCalls) {
  Timer pushed{"pushed"};
  pushed.start({.nvtx_push = true});
  set_variable("STEPWATCH_NVTX", "1");
  const Recording recording{run()};
  Child worker{[&pushed] {
    STEPWATCH_SCOPE("in the worker");
    pushed.stop();
    pushed.start({.nvtx_push = true});
  }};
  EXPECT_EQ(worker.exit_code(), 0);
  EXPECT_EQ(stand_in_nvtx_calls_after_fork(), 0);
}

TEST_F(Nsight, EachPushHasOneEnd) {
  {
    Timer timer{"x"};
    timer.start({.nvtx_push = true});
    timer.start({.nvtx_push = true});
    timer.elapsed();
    EXPECT_EQ(ranges(), "+x");
    timer.stop();
    timer.start();
    timer.stop();
    EXPECT_EQ(ranges(), "-x");
    const Recording recording{run()};
    timer.start({.nvtx_push = true});
    timer.reset();
    timer.start({.nvtx_push = true});
  }
  EXPECT_EQ(ranges(), "+x -x +x -x");
}

TEST_F(Nsight, APushAddsNoSecondRange) {
  set_variable("STEPWATCH_NVTX", "1");
  const Recording recording{run()};
  Timer timer{"x"};
  timer.start({.nvtx_push = true});
  timer.stop();
  EXPECT_EQ(ranges(), "+x -x");
}

TEST_F(Nsight, ASynchronisedTimerIncludesTheDevicesWork) {
  Timer timer{"x"};
  timer.start({.sync = true});
  stand_in_cuda_launch(nullptr, 0.02);
  timer.stop({.sync = true});
  EXPECT_GE(timer.elapsed().count(), 0.019);
  EXPECT_EQ(stand_in_cuda_calls("cuCtxSynchronize"), 2);
}

TEST_F(Nsight, SyncNeitherWrecksACaptureNorMakesAContext) {
  int handle = 0;
  auto* const stream = reinterpret_cast<CUstream>(&handle);
  Timer timer{"x"};
  stand_in_cuda_begin_capture(stream);
  timer.start({.sync = true, .stream = stream});
  EXPECT_TRUE(stand_in_cuda_end_capture());
  stand_in_cuda_use_device(-1);
  timer.stop({.sync = true});
  for (const char* function : {"cuCtxSynchronize", "cuInit", "cuDevicePrimaryCtxRetain"}) {
    EXPECT_EQ(stand_in_cuda_calls(function), 0) << function;
  }
}

TEST_F(Nsight, TheProfilerRunsDuringTheStepsAskedFor) {
  EXPECT_EQ(profiled("2:3", "dfx dfx dfx dfx"), "dfx DFX DFX dfx");
  EXPECT_EQ(stand_in_cuda_calls("cuProfilerStart"), 1);
  EXPECT_EQ(profiled("1", "dfx dfx"), "DFX dfx");
  EXPECT_EQ(profiled(":2", "fx fx fx"), "FX FX fx");
  EXPECT_EQ(profiled("2", "fx fx fx"), "fx FX fx");
}

TEST_F(Nsight, AccumulatedBatchesAreOneProfiledStep) {
  EXPECT_EQ(profiled("2", "dfdfx dfdfx dfx"), "dfdfx DFDFX dfx");
  EXPECT_EQ(steps_reported(), 3);
}

TEST_F(Nsight, SeveralOptimizersAreOneProfiledStep) {
  EXPECT_EQ(profiled("1", "dfxfy dfxfy"), "DFXFY dfxfy");
  EXPECT_EQ(profiled("3:4", "fxfy fxfy fxfy fxfy fxfy"), "fxfy fxfy FXFY FXFY fxfy");
  EXPECT_EQ(steps_reported(), 5);
  EXPECT_EQ(profiled("3", "dfx dfy dfx dfy"), "dfx dfy DFX dfy");
  EXPECT_EQ(steps_reported(), 4);
}

TEST_F(Nsight, WhereAStepsEndIsNotYetKnownTheProfilerRunsLonger) {
  EXPECT_EQ(profiled("2", "dfxfy dfxfy dfxfy"), "dfxFY DFXFY dfxfy");
  EXPECT_EQ(profiled("1", "fx fx"), "FX Fx");
  EXPECT_EQ(profiled("4", "dfx dfxfy dfx dfxfy dfx"), "dfx dfxfy dfx DFXFY dfx");
}

TEST_F(Nsight, ExplicitStepsOverrideDetectedOnes) {
  EXPECT_EQ(profiled("3", "fxfxs fxfxs fxfxs fxfxs"), "fxfxs fxfxs FXFXs fxfxs");
  EXPECT_EQ(steps_reported(), 4);
}

TEST_F(Nsight, AResumedRunIsProfiledByItsOwnNumbers) {
  set_variable("STEPWATCH_PROFILE_STEPS", "1002:1003");
  const Recording recording{run()};
  step({.index = 1000});
  for (int number = 1001; number < 1006; ++number) {
    EXPECT_EQ(is_profiling(), number == 1002 || number == 1003) << number;
    step();
  }
}

TEST_F(Nsight, TheProfilerStopsWithTheRecording) {
  EXPECT_EQ(profiled("2:100", "dfx dfx"), "dfx DFX");
  EXPECT_EQ(stand_in_cuda_calls("cuProfilerStop"), 1);
}

TEST_F(Nsight, TheProfilerStartsOnceTheFirstStepHasMadeAContext) {
  stand_in_cuda_use_device(-1);
  set_variable("STEPWATCH_PROFILE_STEPS", "1");
  const Recording recording{run()};
  {
    STEPWATCH_SCOPE("data");
  }
  stand_in_cuda_use_device(0);
  STEPWATCH_SCOPE("forward");
  EXPECT_TRUE(is_profiling());
}

TEST_F(Nsight, ABadRangeIsRefusedBeforeTheDirectoryIsMade) {
  set_variable("STEPWATCH_PROFILE_STEPS", "3:2");
  EXPECT_THAT([this] { const Recording recording{run()}; },
              testing::ThrowsMessage<Error>(testing::HasSubstr("STEPWATCH_PROFILE_STEPS is '3:2'")));
  EXPECT_FALSE(std::filesystem::exists(run()));
}

}  // namespace
}  // namespace stepwatch::test
