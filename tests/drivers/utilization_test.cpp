// GPUUtilizationTracker's sampling thread, and its means.
#include <gmock/gmock.h>

#include <map>
#include <memory>

#include "compat/callbacks/epoch_utilization.hpp"
#include "compat/callbacks/utilization.hpp"
#include "drivers/nvml_fixture.hpp"

namespace stepwatch::test::nvml {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

using Figures = std::map<std::string, double>;

Figures figures_of(const Metrics& metrics) {
  Figures figures;
  for (const auto& [tag, value] : metrics) figures[tag] = value;
  return figures;
}

TEST(EpochUtilization, LeavesOutWhatLooksBackBeforeTheEpochAndWhatFollowsItsLastStep) {
  callbacks::EpochUtilization epoch;
  const auto add = [&epoch](double first, std::optional<double> second) {
    epoch.add({{.gpu = "3", .percent = first}, {.gpu = "1", .percent = second}});
  };
  add(0, 0);
  EXPECT_THAT(epoch.metrics(), IsEmpty());
  add(80, 30);
  add(100, std::nullopt);
  epoch.end_step();
  add(5, 5);
  EXPECT_THAT(epoch.metrics(), ElementsAre(FieldsAre("utilization/gpu", 60), FieldsAre("utilization/gpu3", 90),
                                           FieldsAre("utilization/gpu1", 30)));
}

class UtilizationMeter : public NvmlFixture {
 protected:
  static Figures short_epoch(callbacks::UtilizationMeter& meter) {
    meter.begin_epoch();
    meter.end_step();
    return figures_of(meter.end_epoch());
  }
};

TEST_F(UtilizationMeter, EachShortEpochHasAReadingOfItsOwn) {
  callbacks::UtilizationMeter meter{std::nullopt};
  for (const unsigned percent : {10U, 0U, 100U}) {
    stand_in_nvml_set(0, "utilization", percent);
    EXPECT_EQ(short_epoch(meter), (Figures{{"utilization/gpu", percent}}));
  }
  EXPECT_THAT(meter.take_warnings(), IsEmpty());
}

TEST_F(UtilizationMeter, KeepsSamplingThroughALongStep) {
  callbacks::UtilizationMeter meter{std::nullopt};
  const auto wait_for_queries = [](int more) {
    wait_until([goal = stand_in_nvml_calls(utilization_query) + more] {
      return stand_in_nvml_calls(utilization_query) >= goal;
    });
  };
  meter.begin_epoch();
  wait_for_queries(2);
  stand_in_nvml_set(0, "utilization", 1);
  wait_for_queries(2);
  meter.end_step();
  EXPECT_THAT(figures_of(meter.end_epoch()).at("utilization/gpu"), testing::AllOf(testing::Gt(1), testing::Lt(97)));
}

TEST_F(UtilizationMeter, SwitchesToCudasOrderWhenTheJobInitialisesIt) {
  list_gpus({1, 0});
  set_variable("CUDA_VISIBLE_DEVICES", "0");
  callbacks::UtilizationMeter meter{std::nullopt};
  EXPECT_THAT(short_epoch(meter), ElementsAre(Pair("utilization/gpu", 20)));
  initialise_cuda_with({0});
  EXPECT_THAT(short_epoch(meter), ElementsAre(Pair("utilization/gpu", 10)));
}

TEST_F(UtilizationMeter, AGpuWithoutUtilisationIsLeftOutWithOneWarning) {
  list_gpus({0, 1, 2});
  stand_in_nvml_enable_mig(0);
  callbacks::UtilizationMeter meter{std::nullopt};
  EXPECT_EQ(short_epoch(meter), (Figures{{"utilization/gpu", 25}, {"utilization/gpu1", 20}, {"utilization/gpu2", 30}}));
  EXPECT_THAT(meter.take_warnings(),
              ElementsAre(HasSubstr("all 3 GPUs"), HasSubstr("GPU 0: NVML does not give it under MIG")));
  meter.stop();
  short_epoch(meter);
  EXPECT_THAT(meter.take_warnings(), IsEmpty());
}

TEST_F(UtilizationMeter, ABlockedQueryCostsOneWaitAndItsEpochs) {
  stand_in_nvml_block(utilization_query);
  callbacks::UtilizationMeter meter{std::nullopt};
  // More than the test's time limit would allow, if each waited.
  for (int epoch = 0; epoch < 1000; ++epoch) ASSERT_THAT(short_epoch(meter), IsEmpty());
  EXPECT_THAT(meter.take_warnings(), ElementsAre(HasSubstr("does not answer")));
  stand_in_nvml_block("");
  Figures figures;
  wait_until([&] { return !(figures = short_epoch(meter)).empty(); });
  EXPECT_THAT(figures, Contains(Pair("utilization/gpu", 97)));
}

TEST_F(UtilizationMeter, WorksInAForkedChildAndStillInItsParent) {
  auto meter = std::make_unique<callbacks::UtilizationMeter>(std::nullopt);
  short_epoch(*meter);
  Child child{[&meter] {
    if (short_epoch(*meter).empty()) throw std::runtime_error("no figures");
    meter.reset();
  }};
  EXPECT_EQ(child.exit_code(), 0);
  EXPECT_THAT(short_epoch(*meter), Contains(Pair("utilization/gpu", 97)));
}

}  // namespace
}  // namespace stepwatch::test::nvml
