// The submodule `stepwatch._core.tuner`.
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/prctl.h>

#include <chrono>
#include <cstring>
#include <thread>
#include <type_traits>
#include <utility>

#include "bindings.hpp"
#include "gil.hpp"
#include "stepwatch/error.hpp"
#include "tuner/sharding.hpp"
#include "tuner/stages.hpp"
#include "tuner/trial_meter.hpp"
#include "tuner/tuning.hpp"
#include "tuner/tuning_report.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// The clock of Python's time.monotonic().
double monotonic_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// A meter on the real clock and real processes.
struct LiveTrialMeter {
  explicit LiveTrialMeter(const tuner::TrialPlan& plan)
      : meter{plan,
              {.now_s = monotonic_s,
               .sleep =
                   [](double seconds) {
                     const WithoutGil released;  // The thread that pins memory works meanwhile.
                     std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
                   },
               .cpu = [this] { return tuner::cpu_totals(workers); }}} {}
  LiveTrialMeter(const LiveTrialMeter&) = delete;
  LiveTrialMeter& operator=(const LiveTrialMeter&) = delete;

  std::vector<pid_t> workers;
  tuner::TrialMeter meter;
};

// A measurement is made in a fork of the process that reads it, so its bytes can travel as they are.
static_assert(std::is_trivially_copyable_v<tuner::Measurement>);

nb::bytes packed_measurement(const LiveTrialMeter& live, double batch_bytes, double shared_bytes, double collating_s) {
  tuner::Measurement measured = live.meter.measurement();
  measured.footprint = {.batch_bytes = batch_bytes,
                        .shared_bytes = shared_bytes,
                        .worker_bytes = tuner::largest_private_bytes(live.workers)};
  measured.packing_s = tuner::packing_s(measured, collating_s);
  return nb::bytes{&measured, sizeof measured};
}

std::optional<tuner::Measurement> unpacked_measurement(const std::optional<nb::bytes>& bytes) {
  if (!bytes) return std::nullopt;
  tuner::Measurement measured;
  if (bytes->size() != sizeof measured) throw Error("a trial's result is damaged");
  std::memcpy(&measured, bytes->data(), sizeof measured);
  return measured;
}

void bind_stages(nb::module_& module) {
  using tuner::Stage;
  nb::class_<Stage>(module, "Stage").def(nb::init<std::string, double, double, double>());
  module.def(
      "report_stages",
      [](const Stage& dataset, const Stage& mapper, const std::vector<Stage>& loaders, const Stage& configured,
         const Stage& without_transfer, const std::vector<Stage>& ranks, int workers, int batch_size) {
        const tuner::StageReport report = tuner::report_stages({.dataset = dataset,
                                                                .mapper = mapper,
                                                                .loaders = loaders,
                                                                .configured = configured,
                                                                .without_transfer = without_transfer,
                                                                .ranks = ranks,
                                                                .workers = workers,
                                                                .batch_size = batch_size});
        return std::pair{report.limiting_stage, report.text};
      },
      "dataset"_a, "mapper"_a, "loaders"_a, "configured"_a, "without_transfer"_a, "ranks"_a, "workers"_a,
      "batch_size"_a);
}

void bind_trial(nb::module_& module) {
  using tuner::Setting;
  using tuner::TrialPlan;
  nb::class_<Setting>(module, "Setting")
      .def(nb::init<int, int, bool, bool>(), "workers"_a, "prefetch"_a, "persistent"_a, "pinned"_a)
      .def_ro("workers", &Setting::workers)
      .def_ro("prefetch", &Setting::prefetch)
      .def_ro("persistent", &Setting::persistent)
      .def_ro("pinned", &Setting::pinned)
      .def("__str__", tuner::arguments_text);
  nb::class_<TrialPlan>(module, "TrialPlan")
      .def_ro("setting", &TrialPlan::setting)
      .def_ro("first_batch", &TrialPlan::first_batch)
      .def_ro("to_device", &TrialPlan::to_device);
  nb::class_<LiveTrialMeter>(module, "TrialMeter")
      .def(nb::init<const TrialPlan&>())
      .def_rw("workers", &LiveTrialMeter::workers)
      .def("on_batch", [](LiveTrialMeter& live) { live.meter.on_batch(); })
      .def("on_epoch_end", [](LiveTrialMeter& live) { live.meter.on_epoch_end(); })
      .def("is_done", [](const LiveTrialMeter& live) { return live.meter.is_done(); })
      .def("result", packed_measurement);
  module.def("become_subreaper", [] { ::prctl(PR_SET_CHILD_SUBREAPER, 1); });
}

void bind_sharding(nb::module_& module) {
  using tuner::Sharding;
  using Reading = std::pair<std::vector<std::vector<std::uint64_t>>, bool>;
  nb::enum_<Sharding>(module, "Sharding")
      .value("MAP_STYLE", Sharding::map_style)
      .value("SHARDED", Sharding::sharded)
      .value("DUPLICATED", Sharding::duplicated)
      .value("RESHUFFLED", Sharding::reshuffled);
  module.def("detect_sharding", [](const std::function<Reading(int, bool, std::size_t)>& read) {
    return tuner::detect_sharding([&read](int workers, bool same_seed, std::size_t min_samples) {
      auto [digests, reached_end] = read(workers, same_seed, min_samples);
      return tuner::StreamReading{.digests = std::move(digests), .reached_end = reached_end};
    });
  });
}

void bind_tuning(nb::module_& module) {
  using tuner::GpuState;
  using tuner::Sharding;
  using tuner::TuningResult;
  nb::enum_<GpuState>(module, "GpuState")
      .value("ABSENT", GpuState::absent)
      .value("USABLE", GpuState::usable)
      .value("TAKEN", GpuState::taken);
  nb::class_<TuningResult>(module, "TuningResult")
      .def_prop_ro("workers", [](const TuningResult& tuning) { return tuning.chosen.workers; })
      .def("add_note", [](TuningResult& tuning, const std::string& note) { tuning.notes.push_back(note); })
      .def("text", tuner::tuning_text)
      .def("json", tuner::tuning_json);
  module.def(
      "tune",
      [](const std::function<std::optional<nb::bytes>(tuner::TrialPlan)>& run, const tuner::Setting& given,
         double step_s, double budget_s, double deadline_s, std::optional<std::int64_t> epoch_batches,
         std::optional<std::int64_t> batch_size, Sharding sharding, GpuState gpu, std::optional<int> local_ranks,
         int likely_local_ranks) {
        return tuner::tune({.given = given,
                            .host = tuner::this_host(local_ranks, likely_local_ranks),
                            .step_s = step_s,
                            .budget_s = budget_s,
                            .epoch_batches = epoch_batches,
                            .batch_size = batch_size,
                            .sharding = sharding,
                            .gpu = gpu},
                           {.run = [&](const tuner::TrialPlan& plan) { return unpacked_measurement(run(plan)); },
                            .seconds_left = [=] { return deadline_s - monotonic_s(); }});
      },
      "run"_a, "given"_a, "step_s"_a, "budget_s"_a, "deadline_s"_a, "epoch_batches"_a.none(), "batch_size"_a.none(),
      "sharding"_a, "gpu"_a, "local_ranks"_a.none(), "likely_local_ranks"_a);
}

}  // namespace

void bind_tuner(nb::module_& module) {
  bind_stages(module);
  bind_trial(module);
  bind_sharding(module);
  bind_tuning(module);
  module.def("progress_line", tuner::progress_line);
}

}  // namespace stepwatch::python
