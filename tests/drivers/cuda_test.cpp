// The real loading and timing code, against the stand-in of libcuda.so.1.
#include <gmock/gmock.h>

#include "cpp/recording_fixture.hpp"
#include "diagnose/report.hpp"
#include "drivers/cuda/stand_in.hpp"
#include "drivers/wait_until.hpp"
#include "live/recent.hpp"
#include "probes/gpu/device.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {
namespace {

using probes::Cuda;

/// What an argument of NVIDIA's is in our declarations: they have no enums, and their own UUID type.
template <typename Theirs>
struct Ours {
  using Type = std::conditional_t<std::is_enum_v<Theirs> && sizeof(Theirs) == sizeof(int), int, Theirs>;
};
template <typename Theirs>
  requires std::is_enum_v<Theirs>
struct Ours<Theirs*> {
  using Type = Ours<Theirs>::Type*;
};
template <>
struct Ours<CUuuid*> {
  using Type = probes::GpuUuid*;
};

template <typename Member, typename... Arguments>
constexpr bool declares(Member Cuda::* /*ours*/, CUresult (* /*theirs*/)(Arguments...)) {
  return std::is_same_v<Member, int (*)(typename Ours<Arguments>::Type...)>;
}

static_assert(declares(&Cuda::get_context, cuCtxGetCurrent) && declares(&Cuda::set_context, cuCtxSetCurrent) &&
              declares(&Cuda::get_device, cuCtxGetDevice) && declares(&Cuda::get_uuid, cuDeviceGetUuid_v2) &&
              declares(&Cuda::synchronize, cuCtxSynchronize) && declares(&Cuda::is_capturing, cuStreamIsCapturing) &&
              declares(&Cuda::exchange_capture_mode, cuThreadExchangeStreamCaptureMode) &&
              declares(&Cuda::create_event, cuEventCreate) && declares(&Cuda::record_event, cuEventRecord) &&
              declares(&Cuda::query_event, cuEventQuery) && declares(&Cuda::elapsed_ms, cuEventElapsedTime_v2) &&
              declares(&Cuda::elapsed_ms, cuEventElapsedTime) && declares(&Cuda::count_devices, cuDeviceGetCount) &&
              declares(&Cuda::device_at, cuDeviceGet));
static_assert(Cuda::success == CUDA_SUCCESS && Cuda::not_ready == CUDA_ERROR_NOT_READY &&
              Cuda::not_capturing == CU_STREAM_CAPTURE_STATUS_NONE &&
              Cuda::relaxed_capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED &&
              sizeof(CUuuid) == sizeof(probes::GpuUuid));

CUstream side_stream() {
  static int handle = 0;
  return reinterpret_cast<CUstream>(&handle);
}

void step_on_gpu(double forward_s, CUstream stream = nullptr) {
  {
    STEPWATCH_DEVICE_SCOPE("forward", stream);
    stand_in_cuda_launch(stream, forward_s);
  }
  {
    STEPWATCH_DEVICE_SCOPE("backward", stream);
    stand_in_cuda_launch(stream, 2 * forward_s);
  }
  step();
}

class DeviceTiming : public RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    stand_in_cuda_reset();
    stand_in_cuda_use_device(0);
  }

  [[nodiscard]] double median_ms(log::Phase phase) const {
    std::vector<double> times;
    for (const analysis::Step& step : timeline().steps) times.push_back(1e3 * step.phase_s[index_of(phase)]);
    return percentile(times, 50);
  }
};

TEST_F(DeviceTiming, PhasesTakeTheStreamsTimeWhileTheHostRunsAhead) {
  {
    const Recording recording{run()};
    for (int i = 0; i < 30; ++i) step_on_gpu(0.005, side_stream());
    stand_in_cuda_wait_for(side_stream());
  }
  EXPECT_TRUE(timeline().has_device_time);
  EXPECT_NEAR(median_ms(log::Phase::forward), 5, 0.1);
  EXPECT_NEAR(median_ms(log::Phase::backward), 10, 0.2);
}

TEST_F(DeviceTiming, AThousandStepsMakeNoSynchronisationAndNoContextAndReuseTheirEvents) {
  {
    const Recording recording{run()};
    for (int i = 1; i <= 1000; ++i) {
      step_on_gpu(0);
      if (i % 100 == 0) wait_until([i] { return stand_in_cuda_calls("cuEventElapsedTime") >= (4 * i) - 1; });
    }
  }
  for (const char* function :
       {"cuInit", "cuDevicePrimaryCtxRetain", "cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize"}) {
    EXPECT_EQ(stand_in_cuda_calls(function), 0) << function;
  }
  EXPECT_EQ(stand_in_cuda_calls("cuEventRecord"), 4000);
  EXPECT_LT(stand_in_cuda_calls("cuEventCreate"), 410);
}

TEST_F(DeviceTiming, WithoutAContextOrARecordingNoEventIsMade) {
  step_on_gpu(0);
  EXPECT_EQ(stand_in_cuda_calls(""), 0);
  stand_in_cuda_use_device(-1);
  {
    const Recording recording{run()};
    STEPWATCH_DEVICE_SCOPE("work", nullptr);
  }
  EXPECT_EQ(stand_in_cuda_calls(""), stand_in_cuda_calls("cuCtxGetCurrent"));
  EXPECT_EQ(counts_of(timeline().scopes.main), (ScopeCounts{{"work", 1}}));
}

TEST_F(DeviceTiming, ItCanBeTurnedOffAndTheGpuIsStillSampled) {
  set_variable("STEPWATCH_DEVICE_TIME", "0");
  {
    const Recording recording{run()};
    step_on_gpu(0);
  }
  EXPECT_EQ(stand_in_cuda_calls("cuEventRecord"), 0);
  EXPECT_EQ(stand_in_cuda_calls("cuDeviceGetUuid"), 1);
}

TEST_F(DeviceTiming, AGraphThatIsCapturedWhileMarksAreBeingReadStaysIntact) {
  const Recording recording{run()};
  step_on_gpu(10);
  stand_in_cuda_begin_capture(side_stream());
  step_on_gpu(1, side_stream());
  wait_until([queries = stand_in_cuda_calls("cuEventQuery")] { return stand_in_cuda_calls("cuEventQuery") > queries; });
  EXPECT_TRUE(stand_in_cuda_end_capture());
}

TEST_F(DeviceTiming, AQueryThatNeverReturnsHoldsUpNeitherTheStepsNorTheEnd) {
  stand_in_cuda_block_queries(true);
  {
    const Recording recording{run()};
    for (int i = 0; i < 1000; ++i) step_on_gpu(0);
  }
  EXPECT_EQ(timeline().steps.size(), 1000);
  EXPECT_EQ(stand_in_cuda_calls("cuEventCreate"), probes::DeviceMarks::max_waiting);
  EXPECT_THAT(analysis::analyse(job()).notes, testing::Contains(testing::HasSubstr("did not answer")));
  stand_in_cuda_block_queries(false);
}

TEST_F(DeviceTiming, ALostGpuLeavesTheHostsTimesAndANote) {
  {
    const Recording recording{run()};
    step_on_gpu(10);
    stand_in_cuda_fail_with(CUDA_ERROR_UNKNOWN);
    for (int i = 0; i < 9; ++i) {
      STEPWATCH_DEVICE_SCOPE("forward", nullptr);
      step();
    }
  }
  EXPECT_EQ(timeline().steps.size(), 10);
  EXPECT_THAT(analysis::analyse(job()).notes, testing::Contains(testing::HasSubstr("CUDA error 999")));
}

TEST_F(DeviceTiming, AForkedChildMakesNoCallEvenIfItRecords) {
  const Recording recording{run()};
  step_on_gpu(0);
  Child child{[this] {
    const Recording own{scratch("child")};
    STEPWATCH_DEVICE_SCOPE("work", nullptr);
  }};
  EXPECT_EQ(child.exit_code(), 0);
  EXPECT_EQ(stand_in_cuda_calls_after_fork(), 0);
}

TEST_F(DeviceTiming, TheGpuThatTheJobSettlesOnTakesOver) {
  {
    const Recording recording{run()};
    step_on_gpu(0);
    stand_in_cuda_use_device(2);
    for (int i = 0; i < 30; ++i) step_on_gpu(0.002);
    stand_in_cuda_wait_for(nullptr);
  }
  EXPECT_NEAR(median_ms(log::Phase::backward), 4, 0.1);
  EXPECT_THAT(timeline().properties.gpu_uuid, testing::HasSubstr("a2a2a2a2"));
}

TEST_F(DeviceTiming, TheOldestMarkThatIsNotReachedIsKnownOnlyWhileTheDriverAnswers) {
  const Recording recording{run()};
  const auto progress = [] { return probes::device_progress().value_or(probes::MarkProgress{}); };
  step_on_gpu(0);
  wait_until([&] { return progress().is_known && !progress().unreached; });
  step_on_gpu(600);
  wait_until([&] { return progress().unreached.has_value(); });
  stand_in_cuda_block_queries(true);
  wait_until([&] { return !progress().is_known; });
  EXPECT_EQ(progress().unreached, std::nullopt);
  stand_in_cuda_block_queries(false);
}

TEST_F(DeviceTiming, RecentFiguresWaitForTheGpuAndMissNoStep) {
  const Recording recording{run()};
  analysis::RecentSteps recent;
  for (int i = 0; i < 20; ++i) step_on_gpu(0.004);
  double steps = 0;
  double seconds = 0;
  wait_until([&] {
    for (const auto& [tag, value] : recent.take()) {
      if (tag == "steps") steps += value;
      if (tag == "wall_s") seconds += value;
    }
    return steps >= 20;
  });
  EXPECT_EQ(steps, 20);
  EXPECT_GT(seconds, 0.23);
}

}  // namespace
}  // namespace stepwatch::test
