#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings.hpp"
#include "diagnose/report.hpp"
#include "gil.hpp"
#include "measure/step_table.hpp"
#include "output/reports.hpp"
#include "runs/load.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

struct LoadedRun {
  analysis::Job job;
  analysis::Report report;
};

LoadedRun load(std::vector<std::filesystem::path> directories, std::optional<std::size_t> warmup,
               std::optional<std::size_t> data_parallel, std::optional<double> flops_per_step,
               const std::optional<std::string>& dtype, std::optional<double> peak_tflops) {
  analysis::Job job =
      runs::load(std::move(directories), {.warmup = warmup,
                                          .data_parallel = data_parallel,
                                          .flops = log::checked_flops(flops_per_step, dtype, peak_tflops)});
  analysis::Report report = analysis::analyse(job);
  return {.job = std::move(job), .report = std::move(report)};
}

nb::dict step_columns(const LoadedRun& run) {
  nb::dict columns;
  std::vector<nb::list> lists;
  analysis::for_each_column({}, [&](const char* name, const auto& /*value*/) { columns[name] = lists.emplace_back(); });
  analysis::for_each_step_row(run.job, [&lists](const analysis::StepRow& row) {
    analysis::for_each_column(
        row, [list = lists.begin()](const char* /*name*/, const auto& value) mutable { (list++)->append(value); });
  });
  return columns;
}

}  // namespace

void bind_runs(nb::module_& module) {
  nb::class_<LoadedRun>(module, "LoadedRun")
      .def("json", [](const LoadedRun& run) { return output::json_report(run.report); })
      .def("text", [](const LoadedRun& run) { return output::text_report(run.report); })
      .def("html", [](const LoadedRun& run) { return output::html_report(run.job, run.report); })
      .def("steps", step_columns);
  module.def("load", load, "directories"_a, "warmup"_a.none(), "data_parallel"_a.none(), "flops_per_step"_a.none(),
             "dtype"_a.none(), "peak_tflops"_a.none(), nb::call_guard<WithoutGil>());
}

}  // namespace stepwatch::python
